"""Text that can be sent."""


def sendable(text: str) -> str:
    """A lone surrogate, from a model or a file's name, cannot be encoded. It becomes "?"."""
    return text.encode(errors="replace").decode()
