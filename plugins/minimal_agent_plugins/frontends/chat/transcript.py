"""A session's events as lines for the scrollback."""

import json
from collections import deque
from collections.abc import Callable
from itertools import takewhile

from rich.console import RenderableType
from rich.text import Text

from minimal_agent import Message, Role
from minimal_agent.bus import AgentEnded, AgentSpawned, CallFailed, Delta, Event, MessageAdded, RunEnded
from minimal_agent.cli import one_line
from minimal_agent.live import Idle, Snapshot, TurnFailed
from minimal_agent.llm import StreamChunk, TextPart, ToolCall
from minimal_agent.session import Question
from minimal_agent_plugins._shared.attached import typed_text
from minimal_agent_plugins._shared.event_text import (
    RELAYED,
    describe_inner_call,
    describe_retry,
    describe_use,
)
from minimal_agent_plugins._shared.sources import sources_text
from minimal_agent_plugins.compaction.api import Compacted
from minimal_agent_plugins.tools.files.api import FileEdited
from minimal_agent_plugins.tools.todos.api import Todo, TodosChanged

from .blocks import Block, Blocks
from .mentions import describe_attached
from .own_command import HEADER
from .render import EDITING_TOOLS, Painter, cropped, diff_style, markdown, plain
from .results import Result

MAX_REPLAYED = 30
MAX_SHORTENED = 100
DIFF_LINES = 80
NEW_FILE_LINES = 15
_PLAN_TOOL = "present_plan"
_SHOWN_OTHERWISE = ("todo_write", _PLAN_TOOL)
_TODO_MARKS = {"completed": ("✓", "dim"), "in_progress": ("▸", "bold"), "pending": ("○", "")}


class Transcript:
    def __init__(self, painter: Painter, write: Callable[[list[str]], None]) -> None:
        self.shows_reasoning: Callable[[], bool] = lambda: True
        self._painter, self._write = painter, write
        self._seen: list[Message] = []
        self._calls: dict[str | None, ToolCall] = {}
        """The last reply's calls that have no result yet."""
        self._last_call: str | None = None
        self._replies = 0
        self._shortened: deque[tuple[int, ToolCall, Result]] = deque(maxlen=MAX_SHORTENED)
        """Results that were not shown whole, each with the number of its reply."""
        self._edits: dict[str | None, FileEdited] = {}
        """They wait for their calls' results."""
        self._asked: dict[tuple[str | None, str | None], str] = {}
        """What was asked, by agent and call."""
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
                self.notice(describe_retry(event))
            case RunEnded() if not event.scope_id:
                self._end_reply()
                if event.status not in ("completed", "error"):
                    self.notice(event.reason or f"{event.status.replace('_', ' ').capitalize()}.")
            case FileEdited() if event.scope_id:
                self._brief(f"{event.scope_id}: changed {event.path}", "  │ ")
                self._diff(event)
            case FileEdited():
                self._edits[event.tool_call_id] = event
            case TodosChanged():
                if not event.scope_id:
                    self.todos(event.items)
            case Compacted() if not event.scope_id:
                self.notice(str(event), "dim")
            case TurnFailed():
                self.notice(event.error, "red")
            case Idle():
                self._end_reply()
            case _ if hasattr(event, "inner_call"):
                self._brief(describe_inner_call(event.inner_call), "  │ ")
            case _ if hasattr(event, "title") and hasattr(event, "markdown"):  # any plugin's card
                self._put(plain(one_line(event.title), "bold"), "◆ ", "blue")
                self._put(markdown(event.markdown))

    def notice(self, text: str, style: str = "yellow") -> None:
        self._put(plain(text, style), "! ", style)

    def todos(self, items: list[Todo]) -> None:
        self.interrupt()
        done = sum(item["status"] == "completed" for item in items)
        self._put(
            plain("To do ", "bold") + plain(f"{done} of {len(items)} done", "not bold dim"), "● ", "green"
        )
        for item in items:
            mark, style = _TODO_MARKS[item["status"]]
            self._put(plain(one_line(item["content"], 300), style), f"  {mark} ", style, gap=False)

    def is_plan(self, question: Question) -> bool:
        call = self._calls.get(question.tool_call_id)
        return question.kind == "question" and call is not None and call.name == _PLAN_TOOL

    def expand(self) -> list[str]:
        """The latest reply's shortened results, whole. Each use goes one such reply further back."""
        lines: list[str] = []
        paint, latest = self._painter.lines, self._shortened[-1][0] if self._shortened else None
        while self._shortened and self._shortened[-1][0] == latest:
            _, call, result = self._shortened.pop()
            whole = plain("\n".join(filter(None, [result.heading, "\n".join(result.lines)])))
            lines[:0] = ["", *paint(_call_line(call), "● ", "blue"), *paint(whole, "  └ ", "dim")]
            self.interrupt()
        return lines

    def asked(self, question: Question) -> None:
        """A question is on screen, so a diff in it need not be shown again."""
        self._asked[question.agent_id, question.tool_call_id] = question.text

    def interrupt(self) -> None:
        """Something else stands below the last call, so its result must name it."""
        self._last_call = None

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
            self._shortened.clear()
            self.notice("Rewound. The conversation is now" + (":" if snapshot.messages else " empty."))
        new = snapshot.messages[len(self._seen) :]
        if skipped := new[:-MAX_REPLAYED]:
            self._end_reply()
            self._seen += skipped
            calls = next((each.tool_calls for each in reversed(skipped) if each.role is Role.ASSISTANT), None)
            answered = {each.tool_call_id for each in takewhile(_is_result, reversed(skipped))}
            self._calls = {call.id: call for call in calls or () if call.id not in answered}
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
            for use in message.provider_tool_uses or ():
                self._put(plain(describe_use(use), "red" if use.error else "dim"))
            if listed := sources_text(message.citations):
                self._put(plain(listed, "dim"))
            self._replies += 1
            self._calls = {call.id: call for call in message.tool_calls or ()}
            self._last_call = None
            self._next_call()
        elif message.role is Role.TOOL:
            self._result(message)
            self._next_call()
        elif message.role is Role.USER:
            self._from_user(message)

    def _from_user(self, message: Message) -> None:
        if label := RELAYED.match(message.text):
            origin, said = label[1], message.text[label.end() :]
            told = (
                f"The agent is told: {one_line(said, 400)}"
                if origin == "system"
                else f"From {origin}: {said}"
            )
            self._put(plain(told, "dim"))
            return
        if message.text.startswith(HEADER):
            command = message.text.removeprefix(HEADER).partition("\n")[0]
            self._put(plain(f"The agent gets the output of: {one_line(command, 200)}", "dim"))
            return
        parts = message.content if isinstance(message.content, list) else []
        files = sum(not isinstance(part, TextPart) for part in parts)
        text = plain(typed_text(message), "bold") + plain(f" [{files} attached]" if files else "", "dim")
        self._put(text, "> ", "bold cyan")
        for attached in filter(None, map(describe_attached, parts)):
            self._put(plain(f"Attached {attached}", "dim"), "  └ ", "dim", gap=False)

    def _diff(self, edit: FileEdited) -> None:
        if edit.diff in self._asked.pop((edit.scope_id, edit.tool_call_id), ""):
            return
        lines, most = edit.diff.split("\n"), NEW_FILE_LINES if edit.created else DIFF_LINES
        shown = [plain(line[:1000], diff_style(line)) for line in lines[:most]]
        if len(lines) > most:
            shown.append(plain(f"… {len(lines) - most:,} more line(s). /diff shows all.", "dim"))
        self._put(Text("\n").join(shown), "    ", gap=False)

    def _next_call(self) -> None:
        """Results come in the calls' order. So showing one call at a time puts each above its result."""
        call = next(iter(self._calls.values()), None)
        if call and call.name not in _SHOWN_OTHERWISE:
            self._call(call)

    def _call(self, call: ToolCall) -> None:
        if call.id != self._last_call:
            self._last_call = call.id
            self._put(cropped(_call_line(call)), "● ", "green")

    def _result(self, message: Message) -> None:
        call = self._calls.pop(message.tool_call_id, None)
        result = Result(call.name if call else "", message.text)
        edit = self._edits.pop(message.tool_call_id, None)
        if call and call.name in _SHOWN_OTHERWISE and not result.failed:
            return
        if call:
            self._call(call)
        self._last_call = None
        if edit and not result.failed:
            text = plain(one_line("".join(result.lines[:1]), 400), "dim")
        else:
            shown = result.brief()
            rows = [plain(result.heading, "yellow")] if result.heading else []
            rows += [plain(line, "red" if result.is_error else "dim") for line in shown]
            text = Text("\n").join(rows or [plain("(no output)", "dim")])
            if not result.is_error:
                text = cropped(text)
            too_wide = any(row.cell_len > self._painter.console.width - 5 for row in rows)
            if call and (shown != result.lines or too_wide):
                self._shortened.append((self._replies, call, result))
        self._put(text, "  └ ", "dim", gap=False)
        if edit:
            self._diff(edit)
        self._asked.pop((None, message.tool_call_id), None)

    def _brief(self, text: str, mark: str) -> None:
        self._put(cropped(plain(one_line(text, 300), "dim")), mark, "magenta", gap=False)

    def _put(self, what: RenderableType, mark: str = "  ", style: str = "", *, gap: bool = True) -> None:
        self._write([""] * gap + self._painter.lines(what, mark, style))


def _is_result(message: Message) -> bool:
    return message.role is Role.TOOL


def _call_line(call: ToolCall) -> Text:
    return Text.assemble(plain(one_line(call.name), "bold"), " ", plain(_arguments(call), "dim"))


def _arguments(call: ToolCall) -> str:
    values = {
        k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in call.arguments.items()
    }
    if call.name in EDITING_TOOLS and "file_path" in values:
        return one_line(values["file_path"], 300)  # the diff says the rest
    main = next((name for name in values if len(values) == 1 or name in ("command", "file_path")), "")
    words = [values.pop(main)] if main else []
    return one_line(" ".join([*words, *(f"{k}={one_line(v, 60)}" for k, v in values.items())]), 300)
