"""Keeping external text fenced, however the steps take it apart."""

import re
import secrets
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment

from minimal_agent_plugins.threats.api import fence, unfenced

from .values import as_text, fill


class Outside:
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

    async def task(self, template: str, known: Mapping[str, Any]) -> str:
        """The author's words stay instructions, and each value put among them is fenced."""
        mark = f"{secrets.randbits(96):030}"
        around = {"variable_begin": f"{mark}{{}}", "variable_end": f"{{}}{mark}"}
        tokens = list(Environment().lex(template))
        marked = "".join(around.get(kind, "{}").format(text) for _, kind, text in tokens)
        parts = as_text(await fill(marked, known)).split(mark)
        return "".join(self.fenced(part) if index % 2 else part for index, part in enumerate(parts))
