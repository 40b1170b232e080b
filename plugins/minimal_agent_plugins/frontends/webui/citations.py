"""A reply with its sources: numbered marks in the text, and a list below. It blocks: call it off the loop."""

import re
from collections.abc import Sequence
from html import escape

from minimal_agent.llm import Citation
from minimal_agent_plugins._shared.sources import Source, sources

from .markdown import anchor, render

_MARK = re.compile(r" \ue000(\d{1,6})\ue001(?![^<>]*>)")


def render_cited(text: str, citations: Sequence[Citation]) -> str:
    html, listed = render(text, maths=True), sources(citations)
    if not listed:
        return html
    marked = render(_with_marks(text, citations, listed), maths=True)
    # A mark may fall where it changes the markdown's meaning, as on a code fence. Then the list must do.
    if "\ue000" not in html and _MARK.sub("", marked) == html:
        html = _MARK.sub(lambda found: _mark(int(found[1]), listed), marked)
    items = "".join(f"<li>{_entry(each)}</li>" for each in listed)
    return f'{html}<div class="sources"><strong>Sources</strong><ol>{items}</ol></div>'


def _with_marks(text: str, citations: Sequence[Citation], listed: Sequence[Source]) -> str:
    numbers = {each.url or each.title: number for number, each in enumerate(listed, 1)}
    places = {
        (len(text[: each.end].rstrip()), numbers[source.url or source.title])
        for each in citations
        if each.end
        for source in sources([each])
    }
    pieces, start = [], 0
    for end, number in sorted(places):
        pieces.append(f"{text[start:end]} \ue000{number}\ue001")
        start = end
    return "".join(pieces) + text[start:]


def _mark(number: int, listed: Sequence[Source]) -> str:
    url = listed[number - 1].url
    label = f"{anchor(url)}{number}</a>" if url else number
    return f'<sup class="cite">{label}</sup>'


def _entry(source: Source) -> str:
    """A link shows its host, since a title can claim to be any site."""
    title, url = source
    if not url:
        return escape(title)
    return f"{anchor(url)}{escape(title or url)}</a> <small>({escape(url.split('/')[2])})</small>"
