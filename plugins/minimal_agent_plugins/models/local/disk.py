"""Writing large files so that a crash or a full disk leaves nothing that looks whole."""

import os
import shutil
from pathlib import Path

from .errors import CacheError
from .progress import size

ELSEWHERE = "set cache_dir under [local] to another folder"


def require_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise CacheError(
            f"The model needs {size(needed)} more in {folder}, and only {size(free)} is free. "
            f"Free some space, or {ELSEWHERE}."
        )


def publish(partial: Path, target: Path) -> None:
    with partial.open("rb+") as file:
        os.fsync(file.fileno())
    partial.replace(target)
