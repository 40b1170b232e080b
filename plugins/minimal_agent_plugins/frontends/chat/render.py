"""From text to what a terminal is sent. No escape gets there but those of the styles chosen here."""

from collections.abc import Iterator

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderableType
from rich.markdown import CodeBlock, Heading, Markdown
from rich.segment import Segment, Segments
from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text
from rich.theme import Theme

from minimal_agent.cli import printable

MAX_MARKDOWN = 50_000
"""A longer block is shown as it is written."""
EDITING_TOOLS = ("write_file", "edit_file", "edit_notebook")
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_THEME = Theme({"markdown.code": "cyan", "markdown.item.bullet": "dim", "markdown.item.number": "dim"})


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Syntax]:
        # The terminal's own colours suit both light and dark.
        code = str(self.text).removesuffix("\n")
        yield Syntax(code, self.lexer_name, theme="ansi_dark", word_wrap=True, padding=(0, 0, 0, 2))


class _Heading(Heading):
    LEVEL_ALIGN = {}  # noqa: RUF012


class _Markdown(Markdown):
    elements = Markdown.elements | {"fence": _Code, "code_block": _Code, "heading_open": _Heading}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(text)  # rich's own parser drops what looks like HTML
        for token in (child for block in self.parsed for child in block.children or ()):
            if token.type == "softbreak":
                token.type = "hardbreak"


def markdown(text: str) -> RenderableType:
    return plain(text) if len(text) > MAX_MARKDOWN else _Markdown(printable(text))


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def cropped(text: Text) -> Text:
    text.no_wrap, text.overflow = True, "ellipsis"
    return text


def diff_style(line: str) -> str:
    return {"+": "green", "-": "red", "@": "dim cyan"}.get(line[:1], "dim")


class Painter:
    def __init__(self) -> None:
        self.console = Console(theme=_THEME, markup=False, emoji=False, highlight=False)

    def lines(self, what: RenderableType, mark: str = "  ", style: str = "") -> list[str]:
        """Behind a margin that only `mark` can write in."""
        options = self.console.options.update_width(max(self.console.width - len(mark) - 1, 10))
        rows = self.console.render_lines(what, options, pad=False)
        while rows and not any(each.text.strip() for each in rows[0]):
            del rows[0]
        while rows and not any(each.text.strip() for each in rows[-1]):
            rows.pop()
        segments = []
        for number, row in enumerate(rows):
            segments.append(Segment(" " * len(mark) if number else mark, Style.parse(style or "none")))
            while row and not row[-1].text.strip():
                row.pop()
            # Again, since markdown can spell a character as an entity.
            segments += [Segment(printable(each.text), each.style) for each in row]
            segments.append(Segment.line())
        with self.console.capture() as captured:
            self.console.print(Segments(segments), crop=False, end="")
        return captured.get().split("\n")[:-1]
