"""A session's events as lines for the scrollback."""

import json
from collections.abc import Callable

from rich.console import RenderableType
from rich.text import Text

from minimal_agent import Message, Role
from minimal_agent.bus import AgentEnded, AgentSpawned, CallFailed, Delta, Event, MessageAdded, RunEnded
from minimal_agent.cli import one_line
from minimal_agent.live import Idle, Snapshot, TurnFailed
from minimal_agent.llm import StreamChunk, TextPart, ToolCall
from minimal_agent_plugins._shared.fencing import readable
from minimal_agent_plugins._shared.tools.failures import FAILURES
from minimal_agent_plugins.compaction.api import Compacted

from .blocks import Block, Blocks
from .render import Painter, markdown, plain

MAX_REPLAYED = 30
RESULT_LINES = 3


class Transcript:
    def __init__(self, painter: Painter, write: Callable[[list[str]], None]) -> None:
        self.shows_reasoning: Callable[[], bool] = lambda: True
        self._painter, self._write = painter, write
        self._seen: list[Message] = []
        self._calls: dict[str | None, str] = {}
        self._last_call: str | None = None
        self._blocks = Blocks()
        self._thinking = False
        self._text = self._reasoning = 0
        """How much of the reply has come so far."""
        self._preview: list[str] | None = []

    def show(self, event: Event) -> None:
        match event:
            case Snapshot():
                self._catch_up(event)
            case AgentSpawned():
                self._brief(f"{event.agent_id}: {event.task}", "  ┌ ")
            case AgentEnded():
                self._brief(f"{event.agent_id}: {event.status} in {event.duration_ms / 1000:.1f} s", "  └ ")
            case MessageAdded() if event.scope_id:
                for call in event.message.tool_calls or ():
                    self._brief(f"{event.scope_id}: {call.name} {_arguments(call)}", "  │ ")
            case MessageAdded():
                self._message(event.message)
            case Delta() if not event.scope_id:
                self._chunk(event.chunk)
            case CallFailed() if event.retry_in is not None:
                self.notice(f"Trying again in {event.retry_in:.1f} s. {one_line(event.error, 200)}")
            case RunEnded() if not event.scope_id:
                self._end_reply()
                if event.status not in ("completed", "error"):
                    self.notice(event.reason or f"{event.status.replace('_', ' ').capitalize()}.")
            case Compacted() if not event.scope_id:
                self.notice(str(event), "dim")
            case TurnFailed():
                self.notice(event.error, "red")
            case Idle():
                self._end_reply()
            case _ if hasattr(event, "title") and hasattr(event, "markdown"):  # any plugin's card
                self._put(plain(one_line(event.title), "bold"), "◆ ", "blue")
                self._put(markdown(event.markdown))

    def notice(self, text: str, style: str = "yellow") -> None:
        self._put(plain(text, style), "! ", style)

    def preview(self) -> list[str]:
        """The part of the reply that may still change."""
        if self._preview is None:
            block = self._blocks.preview
            self._preview = self._block(block) if block.text.strip() else []
        return self._preview

    def _catch_up(self, snapshot: Snapshot) -> None:
        if snapshot.messages[: len(self._seen)] != self._seen:
            self._end_reply()
            self._seen = []
            self.notice("Rewound. The conversation is now" + (":" if snapshot.messages else " empty."))
        new = snapshot.messages[len(self._seen) :]
        if skipped := new[:-MAX_REPLAYED]:
            self._end_reply()
            self._seen += skipped
            self._put(plain(f"({len(skipped):,} earlier messages)", "dim"))
        for message in new[-MAX_REPLAYED:]:
            self._message(message)
        self._rest(snapshot.partial_text, snapshot.partial_reasoning)

    def _rest(self, text: str, reasoning: str) -> None:
        self._chunk(StreamChunk(text=text[self._text :], reasoning=reasoning[self._reasoning :]))

    def _chunk(self, chunk: StreamChunk) -> None:
        if chunk.void and (self._text or self._reasoning):
            self._end_reply()
            self.notice("That reply broke off, and does not count.")
        for thinking, text in ((True, chunk.reasoning), (False, chunk.text)):
            if text and (not thinking or self.shows_reasoning()):
                if thinking != self._thinking:
                    self._end_blocks()
                self._thinking, self._preview = thinking, None
                for block in self._blocks.feed(text):
                    self._write(self._block(block))
        self._text += len(chunk.text)
        self._reasoning += len(chunk.reasoning)

    def _block(self, block: Block) -> list[str]:
        what = plain(block.text.strip(), "dim italic") if self._thinking else markdown(block.text)
        return [""] * (not block.joined) + self._painter.lines(what)

    def _end_blocks(self) -> None:
        for block in self._blocks.finish():
            self._write(self._block(block))
        self._blocks, self._preview = Blocks(), []

    def _end_reply(self) -> None:
        self._end_blocks()
        self._text = self._reasoning = 0

    def _message(self, message: Message) -> None:
        self._seen.append(message)
        if message.role is Role.ASSISTANT:
            self._rest(message.text, message.reasoning or "")
            self._end_reply()
            for number, call in enumerate(message.tool_calls or ()):
                self._calls[call.id], self._last_call = call.name, call.id
                line = Text.assemble(plain(one_line(call.name), "bold"), " ", plain(_arguments(call), "dim"))
                self._put(_cropped(line), "● ", "green", gap=not number)
        elif message.role is Role.TOOL:
            self._result(message)
        elif message.role is Role.USER:
            parts = message.content if isinstance(message.content, list) else []
            files = sum(not isinstance(part, TextPart) for part in parts)
            text = plain(message.text, "bold") + plain(f" [{files} attached]" if files else "", "dim")
            self._put(text, "> ", "bold cyan")

    def _result(self, message: Message) -> None:
        name = self._calls.pop(message.tool_call_id, "")
        result = readable(message.text)
        lines = result.strip().split("\n", RESULT_LINES)
        if result.startswith(FAILURES):
            text = plain(one_line(result, 400), "red")
        else:
            shown = [line[:400] for line in lines[:RESULT_LINES]]
            shown += [f"… {rest.count(chr(10)) + 1:,} more line(s)" for rest in lines[RESULT_LINES:]]
            text = _cropped(plain("\n".join(shown) or "(no output)", "dim"))
        label = "" if message.tool_call_id == self._last_call and not self._calls else f"{one_line(name)}:\n"
        self._last_call = None
        line = text.blank_copy(label)
        self._put(line + text, "  └ ", "dim", gap=False)

    def _brief(self, text: str, mark: str) -> None:
        self._put(_cropped(plain(one_line(text, 300), "dim")), mark, "magenta", gap=False)

    def _put(self, what: RenderableType, mark: str = "  ", style: str = "", *, gap: bool = True) -> None:
        self._write([""] * gap + self._painter.lines(what, mark, style))


def _cropped(text: Text) -> Text:
    text.no_wrap, text.overflow = True, "ellipsis"
    return text


def _arguments(call: ToolCall) -> str:
    values = {
        k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in call.arguments.items()
    }
    return one_line(
        " ".join(v if len(values) == 1 else f"{k}={one_line(v, 60)}" for k, v in values.items()), 300
    )
