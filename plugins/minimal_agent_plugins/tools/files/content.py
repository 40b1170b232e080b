"""Telling text from everything else."""

from collections import Counter

from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.text import UTF_16_MARKS, is_binary
from minimal_agent_plugins.environment.api import Entry


def require_text(path: str, data: bytes) -> None:
    if data.startswith(UTF_16_MARKS):
        raise ToolError(
            f"{path} is UTF-16 or UTF-32 text. Convert it to UTF-8 first, for example with iconv."
        )
    if is_binary(data):
        raise ToolError(f"{path} is a binary file, not text.")


def require_file(entry: Entry) -> None:
    problems = {
        "missing": "does not exist. Find files with glob.",
        "folder": "is a folder. List it with glob.",
        "special": "is a pipe, socket or device, not a regular file.",
    }
    if entry.kind != "file":
        raise ToolError(f"{entry.path} {problems[entry.kind]}")


def as_text(data: bytes) -> str:
    """A byte that is not UTF-8 shows as an escape such as \\xe9."""
    return data.decode("utf-8-sig", "backslashreplace").replace("\r\n", "\n")


def counted(lines: list[str]) -> Counter[str]:
    """In parts, since one call would hold the GIL, and so the event loop, to its end."""
    counts = Counter[str]()
    for start in range(0, len(lines), 10_000):
        counts.update(lines[start : start + 10_000])
    return counts
