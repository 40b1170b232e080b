"""Text for a model or a peer. For a terminal, use `minimal_agent.cli.one_line`."""

import re

HEAD = 8000
"""How many bytes tell whether a file is text."""
UTF_16_MARKS = b"\xff\xfe", b"\xfe\xff"


def is_binary(data: bytes) -> bool:
    """git's test: a NUL near the start. A PDF or UTF-16 text may have none."""
    return b"\0" in data[:HEAD] or data.startswith((b"%PDF-", *UTF_16_MARKS))


def sendable(text: str) -> str:
    """A lone surrogate, from a model or a file's name, cannot be encoded. It becomes "?"."""
    return text.encode(errors="replace").decode()


def escaped(text: str) -> str:
    """The same, but a lone surrogate is spelt out, so that different names stay different."""
    return text.encode(errors="backslashreplace").decode()


def without_terminal_codes(text: str) -> str:
    """Without the sequences that set colours, move the cursor or give a title or a link."""
    return re.sub(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]{0,2048}(\x07|\x1b\\))", "", text)


def shortened(text: str, limit: int, mark: str = "...") -> str:
    """The text as one line. Past `limit` characters it is cut, and ends with `mark`."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[:limit] + mark
