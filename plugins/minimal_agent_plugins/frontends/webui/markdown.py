"""Untrusted markdown as HTML that runs nothing and loads nothing. It blocks: call it off the loop."""

import re
from collections.abc import Sequence
from functools import cache
from html import escape
from typing import Any

from linkify_it import LinkifyIt
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_all_lexers, get_lexer_by_name

from .maths import add_maths

MAX_MARKDOWN = 200_000
# Some lexers backtrack, and a regular expression holds the interpreter's lock.
MAX_CODE, MAX_CODE_LINE = 20_000, 500
SHORT_TAIL = 2_000
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|$)")
# The target needs a dot, a slash or a hash, and no word may come before: `calls[name](x)` is code.
_LOCAL_LINK = re.compile(r"(?<![\w!\])])\[([^\[\]\n]{1,300})\]\(([\w%~-]{0,300}[./#][\w%~./#:-]{1,300})\)")


@cache
def _languages() -> frozenset[str]:
    """Asking for an unknown lexer would search every installed package."""
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases)


def _highlight(code: str, language: str, _: str) -> str:
    too_big = len(code) > MAX_CODE or max(map(len, code.split("\n"))) > MAX_CODE_LINE
    if too_big or language.lower() not in _languages():
        return ""
    return highlight(code, get_lexer_by_name(language.lower(), stripnl=False), HtmlFormatter(nowrap=True))


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


def anchor(url: object) -> str:
    safe = escape(str(url))
    return f'<a href="{safe}" title="{safe}" target="_blank" rel="noopener noreferrer">'


def _link(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    return anchor(tokens[at].attrs["href"])


def _local_link(state: StateInline, silent: bool) -> bool:
    """A link to a file leads nowhere from the page, so it is its text, with the path as a tooltip."""
    found = _LOCAL_LINK.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        end = state.posMax
        state.pos, state.posMax = found.span(1)
        state.push("path_open", "span", 1).attrSet("title", found[2])
        state.md.inline.tokenize(state)
        state.push("path_close", "span", -1)
        state.posMax = end
    state.pos = found.end()
    return True


def _image(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    return f"{anchor(tokens[at].attrs['src'])}Image: {escape(tokens[at].content or 'untitled')}</a>"


def _cell(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    """The page's policy allows no style attribute."""
    side = str(tokens[at].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[at].tag} class="align-{side or "left"}">'


_OPTIONS = {"html": False, "breaks": True, "linkify": True, "tasklists": True, "highlight": _highlight}
_parser = _Markdown("js-default", _OPTIONS).use(add_maths)
_parser.inline.ruler.after("link", "local_link", _local_link)
# Only addresses with a scheme: `main.py` and `README.md` are also domains.
_parser.linkify = LinkifyIt(options={"fuzzy_link": False, "fuzzy_email": False})
for _name, _rule in {"link_open": _link, "image": _image, "th_open": _cell, "td_open": _cell}.items():
    _parser.add_render_rule(_name, _rule)


def render(text: str, *, maths: bool = False) -> str:
    """`maths` is for a model's text. In a program's, a backslash before a bracket only escapes it."""
    if len(text) > MAX_MARKDOWN:
        return f'<p class="plain">{escape(text)}</p>'
    return str(_parser.render(text, {"maths": maths})).replace("<input ", '<input aria-label="Done" ')


class StreamedMarkdown:
    """Markdown that arrives in pieces, at a cost in proportion to its length."""

    def __init__(self) -> None:
        self._tail = ""
        self._unrendered = 0
        self._trimmed = ""
        """The white space that the last rendering left off its end."""

    def add(self, text: str) -> dict[str, str]:
        """Either `settled` HTML to append and a `tail` to replace the last, or `plain` text to append."""
        self._tail += text
        self._unrendered += len(text)
        # A long block is rendered again only once it has grown by an eighth.
        if len(self._tail) > SHORT_TAIL and self._unrendered * 8 < len(self._tail):
            plain, self._trimmed = self._trimmed + text, ""
            return {"plain": plain}
        self._unrendered = 0
        tokens = _parser.parse(self._tail, {"maths": True}) if len(self._tail) <= MAX_MARKDOWN else []
        verbatim = not tokens or tokens[-1].type == "fence"
        self._trimmed = "" if verbatim else self._tail[len(self._tail.rstrip()) :]
        starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
        # The last block may yet join the one before it, as "2" does when it becomes "2. item".
        cut = sum(map(len, _LINE.findall(self._tail)[: starts[-2]])) if len(starts) > 2 else 0
        settled, self._tail = self._tail[:cut], self._tail[cut:]
        return {"settled": render(settled, maths=True), "tail": render(self._tail, maths=True)}
