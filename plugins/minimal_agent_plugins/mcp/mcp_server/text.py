"""Text that the SDK can send."""


def sendable(text: str) -> str:
    """A lone surrogate, from a model or a file's name, would end the SDK's writer, and every call with it."""
    return text.encode(errors="replace").decode()
