"""The bottom of the terminal, which is redrawn, and the scrollback above it, which is written once."""

import sys
from collections.abc import Callable

from prompt_toolkit import ANSI, Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import is_done
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import (
    BufferControl,
    CompletionsMenu,
    ConditionalContainer,
    Container,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

_STYLE = Style.from_dict(
    {
        "quiet": "dim",
        "prompt": "bold ansicyan",
        "question": "bold ansiyellow",
        "mode": "bold ansimagenta",
        "halt": "bold ansired",
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion.current": "bg:default fg:default reverse",
        "completion-menu.meta.completion": "bg:default fg:default dim",
        "completion-menu.meta.completion.current": "bg:default fg:default nodim",
        "scrollbar.background": "bg:default",
    }
)
ESCAPE_SECONDS = 0.05
Fragments = Callable[[], StyleAndTextTuples]


class Screen:
    def __init__(
        self,
        buffer: Buffer,
        keys: KeyBindings,
        above: Callable[[], list[str]],
        prompt: Fragments,
        status: Fragments,
    ) -> None:
        self._lines: list[str] = []
        search = SearchToolbar()
        entry = Window(
            BufferControl(buffer, search_buffer_control=search.control, preview_search=True),
            height=Dimension(min=1, max=10),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: "  " if line or wraps else prompt(),
        )
        rule = Window(height=1, char="─", style="class:quiet")
        output = Vt100_Output.from_pty(sys.stdout)
        output.enable_cpr = False  # knowing the cursor's row, it would stretch to the terminal's foot
        parts: list[Container] = [
            Window(FormattedTextControl(lambda: ANSI("\n".join(above()))), dont_extend_height=True),
            rule,
            entry,
            rule,
            search.container,
            CompletionsMenu(max_height=8),
            Window(FormattedTextControl(status), dont_extend_height=True, wrap_lines=True),
        ]
        self.app: Application[None] = Application(
            Layout(ConditionalContainer(HSplit(parts, align=VerticalAlign.TOP), ~is_done), entry),
            style=_STYLE,
            key_bindings=keys,
            erase_when_done=True,
            min_redraw_interval=0.04,
            before_render=lambda _: self.flush(),
            output=output,
        )
        # Alt and the arrow keys start with Esc too, but the rest of them follows at once.
        self.app.ttimeoutlen = self.app.timeoutlen = ESCAPE_SECONDS

    def write(self, lines: list[str]) -> None:
        self._lines += lines
        self.app.invalidate()

    def flush(self) -> None:
        # Not `run_in_terminal`: it leaves raw mode, where a key would be echoed and Ctrl-C be a signal.
        if self._lines:
            lines, self._lines = self._lines, []
            self.app.renderer.erase()
            self.app.output.write_raw("".join(f"{line}\n" for line in lines))
            self.app.output.flush()
