"""Text for a model or a peer. For a terminal, use `minimal_agent.cli.one_line`."""


def sendable(text: str) -> str:
    """A lone surrogate, from a model or a file's name, cannot be encoded. It becomes "?"."""
    return text.encode(errors="replace").decode()


def shortened(text: str, limit: int, mark: str = "...") -> str:
    """The text as one line. Past `limit` characters it is cut, and ends with `mark`."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[:limit] + mark
