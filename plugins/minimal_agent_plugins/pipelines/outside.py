"""Keeping external text fenced, however the steps take it apart."""

import re

from minimal_agent_plugins._shared.fencing import fence, unfenced


class ExternalText:
    """Where external text came into one run."""

    def __init__(self) -> None:
        self._paths: set[str] = set()
        self._whole: set[str] = set()

    def came_in(self, path: str, text: str) -> None:
        self._paths.update(path[: end.start()] for end in re.finditer(r"[.~]|$", path))
        self._whole.add(text)

    def reached(self, path: str) -> bool:
        """Whether it came in at this step, or at one within it."""
        return path in self._paths

    def fenced(self, text: str) -> str:
        return text if text in self._whole or not text else fence(text, "a pipeline's earlier step")

    def plain(self, text: str) -> str:
        return unfenced(text) if text in self._whole else text
