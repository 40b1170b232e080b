"""Taking a session away: as an export, or one of its runs as an eval case."""

import shutil
from base64 import b64encode
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException
from pydantic import Field

from minimal_agent import ConfigError
from minimal_agent.plugins import off_loop
from minimal_agent.session import past_runs
from minimal_agent_plugins.server.api import JSON, Body, Hosted, Stored

CASE_FILE = "evals.yaml"

router = APIRouter()


class NewCase(Body):
    name: str | None = Field(None, max_length=200)
    download: bool = False


async def _case_folder(host: Hosted, session_id: str) -> Path | None:
    name, _ = await host.locate(session_id)
    return host.agents[name].workspace_root if host.owner is None else None


CaseFolder = Annotated[Path | None, Depends(_case_folder)]
"""Where a case may be added. An owner never writes the server's files."""


@router.get("/export")
def export(source: Stored, format: str = "markdown") -> JSON:
    from minimal_agent_plugins.replay.export.api import export_session

    made = export_session(source, format)
    return JSON({"filename": made.filename, "text": made.text, "notes": made.warnings})


@router.post("/runs/{run_id}/case")
async def save_case(host: Hosted, root: CaseFolder, session_id: str, run_id: str, body: NewCase) -> JSON:
    """Into the workspace's case file, or else as a download."""
    from minimal_agent_plugins.replay.api import AddedCase, add_case

    name, _ = await host.locate(session_id)
    manager = host.agents[name].session_manager
    runs = await off_loop(lambda: past_runs(manager.open_session(session_id, owner=host.owner).history))
    number = next((run.number for run in runs if run.run_id == run_id), None)
    if number is None:
        raise HTTPException(404, f"There is no run {run_id!r}.")

    async def add(folder: Path) -> AddedCase:
        return await add_case(
            manager, session_id, folder / CASE_FILE, number, name=body.name, owner=host.owner
        )

    if root and not body.download:
        await off_loop(_refuse_links, root / CASE_FILE)
        added = await add(root)
        return JSON({"name": added.name, "filename": CASE_FILE, "notes": added.notes})
    with TemporaryDirectory() as scratch:
        added = await add(Path(scratch, "case"))
        filename, data = await off_loop(_packed, added.path)
    return JSON({"name": added.name, "filename": filename, "notes": added.notes, "base64": data})


def _refuse_links(file: Path) -> None:
    """The agent can write in the workspace, and could point these anywhere."""
    for path in (file, file.with_suffix(".cases")):
        if path.is_symlink():
            raise ConfigError(f"{path.name} is a link, so nothing was added. Download the case instead.")


def _packed(file: Path) -> tuple[str, str]:
    """The case file, or a zip if it comes with files or an earlier conversation."""
    if file.with_suffix(".cases").exists():
        file = Path(shutil.make_archive(str(file.parent.with_name(file.stem)), "zip", file.parent))
    return file.name, b64encode(file.read_bytes()).decode()
