"""Getting a result back whole."""

import re

from minimal_agent.session import Blobs

from .step import Offloaded

__all__ = ["Offloaded", "whole"]


async def whole(text: str, offloaded: Offloaded, blobs: Blobs) -> str:
    """A stored result's text, with any part that was left out."""
    for name in re.findall(r'read_result\(id="(r\d+)", offset=\d+\)\.\]', text):
        data = await blobs.get(offloaded.keys[name]) if name in offloaded.keys else None
        # A result could quote another's note.
        if data and data.startswith(text[:200].encode(errors="backslashreplace")):
            return data.decode()
    return text
