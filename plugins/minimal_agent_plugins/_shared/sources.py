"""A reply's citations as a list for people. Titles and addresses are strangers' text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from minimal_agent.llm import Citation

_WEB_ADDRESS = re.compile(r"https?://[^\s/\\@]+(?:/\S*)?", re.IGNORECASE)
_LONGEST_TITLE = 200


class Source(NamedTuple):
    title: str
    url: str
    """Empty unless it is a web address that is safe to link to."""


def sources(citations: Iterable[Citation] | None) -> list[Source]:
    """Each source once, in the order in which it is first cited."""
    found: dict[str, Source] = {}
    for each in citations or ():
        url = each.url or ""
        url = url if url.isprintable() and _WEB_ADDRESS.fullmatch(url) else ""
        title = "".join(filter(str.isprintable, " ".join((each.title or "").split())))[:_LONGEST_TITLE]
        if url or title:
            found.setdefault(url or title, Source(title, url))
    return list(found.values())


def sources_text(citations: Iterable[Citation] | None) -> str:
    """Empty if there are none."""
    lines = [f"[{at}] {' - '.join(filter(None, each))}" for at, each in enumerate(sources(citations), 1)]
    return "\n".join(["Sources:", *lines]) if lines else ""
