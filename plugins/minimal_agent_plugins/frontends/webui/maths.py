"""LaTeX in markdown, as MathML. What cannot be converted is shown as it was written."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from math_core import LatexError, LatexToMathML

MAX_FORMULA, MAX_FORMULA_LINES = 2_000, 100
_INLINE = re.compile(
    r"\$\$(?P<display>[^$`]+)\$\$"
    r"|\\\((?P<round>(?:(?!\\\()[^`])+?)\\\)"
    # A bare `\[1\]` is markdown's way to write brackets.
    r"|\\\[(?=\s|[^\[\]]{0,80}[\\^_=][^\[\]])(?P<square>(?:(?!\\\[\s)[^`])+?)\\\]"
    # A dollar hugs its formula and touches no word, so `$5 to $10` and `$HOME/$USER` are text.
    r"|(?<![A-Za-z0-9$])\$(?!\s)(?P<dollar>(?:\\.|[^$`\\\n])+)(?<![\s(/])\$(?![A-Za-z0-9${(])"
)
_BLOCK_ENDS = {"$$": "$$", "\\[": "\\]"}
_ALIGNED = re.compile(r'<mtd style="[^"]*?text-align: (left|right)[^"]*"')
# With macros of its own, a short formula could nest deeply enough to overflow the converter's stack.
_DEFINITION = re.compile(r"\\(?:[a-z]*command|[gex]?def|let)(?![A-Za-z])")
_converter = LatexToMathML(max_expansions=100, fancy_error=False, allow_unreliable_rendering=True)
_cleaner = nh3.Cleaner(
    tags={
        *("math", "mrow", "mi", "mn", "mo", "mtext", "mspace", "mfrac", "msqrt", "mroot", "mstyle"),
        *("msub", "msup", "msubsup", "munder", "mover", "munderover", "mmultiscripts", "mprescripts"),
        *("mtable", "mtr", "mtd", "mpadded", "mphantom", "menclose"),
    },
    attributes={
        "*": {"displaystyle", "scriptlevel", "mathvariant"},
        "math": {"display"},
        "mo": {"form", "stretchy", "symmetric", "largeop", "movablelimits"}
        | {"lspace", "rspace", "minsize", "maxsize"},
        "mspace": {"width"},
        "mfrac": {"linethickness"},
        "mover": {"accent"},
        "munder": {"accentunder"},
        "mtd": {"columnalign", "columnspan"},
        "menclose": {"notation"},
    },
)


def add_maths(parser: MarkdownIt) -> None:
    """It applies where the parser's `env` has a true `maths`."""
    parser.inline.ruler.before("escape", "maths", _inline)
    parser.block.ruler.before("fence", "maths", _block, {"alt": ["paragraph"]})
    parser.add_render_rule("maths", _render)


def _inline(state: StateInline, silent: bool) -> bool:
    end = min(state.posMax, state.pos + MAX_FORMULA)
    found = _INLINE.match(state.src, state.pos, end) if state.env.get("maths") else None
    if not (found and found.lastgroup):
        return False
    if not silent:
        token = state.push("maths", "math", 0)
        token.content, token.markup = found[found.lastgroup], found[0]
        token.meta["display"] = found.lastgroup in ("display", "square")
    state.pos = found.end()
    return True


def _block(state: StateBlock, first: int, stop: int, silent: bool) -> bool:
    """A formula of several lines, of which one might otherwise start a list or underline a heading."""

    def text(line: int) -> str:
        return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].rstrip()

    opening = text(first)
    closing = _BLOCK_ENDS.get(opening[:2])
    if not (closing and state.env.get("maths")) or closing in opening[2:] or state.is_code_block(first):
        return False
    lines = [opening]
    for line in range(first + 1, min(stop, first + MAX_FORMULA_LINES)):
        lines.append(text(line))
        if not lines[-1] or closing in lines[-1] or lines[-1] == opening:
            break
    if len(lines) == 1 or not lines[-1].endswith(closing):
        return False
    if not silent:
        state.line = first + len(lines)
        token = state.push("maths", "math", 0)
        token.markup = "\n".join(lines)
        token.content, token.map, token.meta["display"] = token.markup[2:-2], [first, state.line], True
    return True


def _render(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    token = tokens[at]
    if mathml := _mathml(token.content, token.meta["display"]):
        return f'<span class="formula">{mathml}</span>' if token.meta["display"] else mathml
    return f'<p class="plain">{escape(token.markup)}</p>' if token.block else escape(token.markup)


def _mathml(latex: str, display: bool) -> str | None:
    if len(latex) > MAX_FORMULA or _DEFINITION.search(latex):
        return None
    try:
        mathml = _converter.convert_with_local_state(latex, displaystyle=display)
    except (LatexError, UnicodeError):
        return None
    # The page's policy allows no style attribute.
    return _cleaner.clean(_ALIGNED.sub(r'<mtd columnalign="\1"', mathml))
