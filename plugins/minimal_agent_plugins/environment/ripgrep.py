"""Ruling files out of a search with ripgrep. It only names files, and nothing that it reads is shown."""

import asyncio
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from minimal_agent.plugins import off_loop

from .variables import for_the_host

MAX_SECONDS = 20
_MAX_ARGUMENTS = os.sysconf("SC_ARG_MAX") // 4
_FLAGS = "--no-config --files-without-match --max-count=1 --null --text --encoding=utf-8 --no-mmap"


def program(workspace: Path | None) -> str | None:
    """The user's ripgrep, if there is one that no command could have written. Blocks."""
    return shutil.which("rg", path=for_the_host(os.environ, workspace).get("PATH", ""))


async def without_match(workspace: Path, paths: Sequence[str], pattern: str, multiline: bool) -> set[str]:
    """The files that ripgrep read to their end in vain. One that it fails on is not among them."""
    found: set[str] = set()
    if rg := await off_loop(program, workspace):
        command = [rg, *_FLAGS.split(), *["--multiline"] * multiline, f"--regexp={pattern}", "--"]
        # As an argument, "-" would be the standard input.
        for names in _parts([path if path.startswith("/") else f"./{path}" for path in paths]):
            with suppress(OSError):  # which a timeout is too
                output = os.fsdecode(await _output([*command, *names], workspace))
                found.update(name.removeprefix("./") for name in output.split("\0")[:-1])
    return found


def _parts(names: list[str]) -> list[list[str]]:
    """Each fits on a command line."""
    if len(os.fsencode("".join(names))) <= _MAX_ARGUMENTS:
        return [names] if names else []
    return _parts(names[: len(names) // 2]) + _parts(names[len(names) // 2 :])


async def _output(argv: Sequence[str], folder: Path) -> bytes:
    nowhere = asyncio.subprocess.DEVNULL
    with TemporaryFile() as output:  # a pipe would wake the event loop for every name
        process = await asyncio.create_subprocess_exec(
            *argv, cwd=folder, env={}, stdin=nowhere, stdout=output, stderr=nowhere
        )
        try:
            async with asyncio.timeout(MAX_SECONDS):
                await process.wait()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        output.seek(0)
        return output.read()
