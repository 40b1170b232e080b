"""Telling an eval's or a rerun's workspace by its path, also after it is gone."""

from pathlib import Path

SCRATCH_PREFIX = "minimal-agent-scratch-"


def is_scratch(workspace: Path | str) -> bool:
    return Path(workspace).parent.name.startswith(SCRATCH_PREFIX)
