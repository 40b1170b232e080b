"""Text that a person must be able to read all of, as HTML. It blocks: call it off the loop."""

from html import escape

import regex

MAX_GAP, MAX_INDENT, MAX_BREAKS = 8, 32, 3
_HIDING = regex.compile(
    r"(?P<gap>[ \t\n]{2,})"
    # Marks that are stacked high would paint over their neighbours.
    r"|(?P<unseen>(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\U0001d159\ufffc]"
    r"|(?<=\p{M}{2})\p{M})(?P<again>(?P=unseen)*+)"
    r"|[&<>]"
)


def _spell(match: regex.Match[str]) -> str:
    text = match[0]
    if match["unseen"]:
        return f"<mark>U+{ord(text[0]):04X}{f' &times;{len(text):,}' if match['again'] else ''}</mark>"
    if not match["gap"]:
        return escape(text)
    breaks = text.count("\n")
    widest = max(len(line.expandtabs(4)) for line in text.split("\n"))
    if breaks > MAX_BREAKS:
        return f"<mark>{breaks:,} line breaks</mark>\n"
    if widest > (MAX_INDENT if breaks else MAX_GAP):
        return "\n" * breaks + f"<mark>{len(text) - breaks:,} blanks</mark>"
    return text


def spelt_out(text: str) -> str:
    """Invisible characters are named and padding is counted, in marks that text cannot imitate."""
    return _HIDING.sub(_spell, text)


def diff_html(text: str) -> str:
    kinds = {"+": "added", "-": "removed", "@": "hunk"}
    return "".join(
        f'<span class="line {kinds.get(line[:1], "")}">{line}\n</span>'
        for line in spelt_out(text).removesuffix("\n").split("\n")
    )


def approval_html(text: str) -> str:
    return diff_html(text) if "\n@@ " in text else spelt_out(text)
