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
from minimal_agent.session import Question
from minimal_agent_plugins._shared.fencing import readable
from minimal_agent_plugins._shared.tools.failures import FAILURES
from minimal_agent_plugins.compaction.api import Compacted
from minimal_agent_plugins.tools.files.api import FileEdited
from minimal_agent_plugins.tools.todos.api import Todo, TodosChanged

from .blocks import Block, Blocks
from .mentions import attached_name, typed_text
from .own_command import HEADER
from .render import EDITING_TOOLS, Painter, cropped, diff_style, markdown, output_lines, plain

MAX_REPLAYED = 30
RESULT_LINES = 3
LAST_LINES = 5
DIFF_LINES = 80
NEW_FILE_LINES = 15
_PLAN_TOOL = "present_plan"
_SHOWN_OTHERWISE = ("todo_write", _PLAN_TOOL)
_NOTE = "[system message, not from the user]\n"
_TODO_MARKS = {"completed": ("✓", "dim"), "in_progress": ("▸", "bold"), "pending": ("○", "")}


class Transcript:
    def __init__(self, painter: Painter, write: Callable[[list[str]], None]) -> None:
        self.shows_reasoning: Callable[[], bool] = lambda: True
        self._painter, self._write = painter, write
        self._seen: list[Message] = []
        self._calls: dict[str | None, str] = {}
        self._last_call: str | None = None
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
                self.notice(f"Trying again in {event.retry_in:.1f} s. {one_line(event.error, 200)}")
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
        return question.kind == "question" and self._calls.get(question.tool_call_id) == _PLAN_TOOL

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
            self._calls |= {call.id: call.name for call in message.tool_calls or ()}
            for number, call in enumerate(
                c for c in message.tool_calls or () if c.name not in _SHOWN_OTHERWISE
            ):
                self._last_call = call.id
                line = Text.assemble(plain(one_line(call.name), "bold"), " ", plain(_arguments(call), "dim"))
                self._put(cropped(line), "● ", "green", gap=not number)
        elif message.role is Role.TOOL:
            self._result(message)
        elif message.role is Role.USER:
            self._from_user(message)

    def _from_user(self, message: Message) -> None:
        if message.text.startswith(_NOTE):
            self._put(plain(f"The agent is told: {one_line(message.text.removeprefix(_NOTE), 400)}", "dim"))
            return
        if message.text.startswith(HEADER):
            command = message.text.removeprefix(HEADER).partition("\n")[0]
            self._put(plain(f"The agent gets the output of: {one_line(command, 200)}", "dim"))
            return
        parts = message.content if isinstance(message.content, list) else []
        files = sum(not isinstance(part, TextPart) for part in parts)
        text = plain(typed_text(message), "bold") + plain(f" [{files} attached]" if files else "", "dim")
        self._put(text, "> ", "bold cyan")
        for name in filter(None, map(attached_name, parts)):
            self._put(plain(f"Attached {name}", "dim"), "  └ ", "dim", gap=False)

    def _diff(self, edit: FileEdited) -> None:
        if edit.diff in self._asked.pop((edit.scope_id, edit.tool_call_id), ""):
            return
        lines, most = edit.diff.split("\n"), NEW_FILE_LINES if edit.created else DIFF_LINES
        shown = [plain(line[:1000], diff_style(line)) for line in lines[:most]]
        if len(lines) > most:
            shown.append(plain(f"… {len(lines) - most:,} more line(s). /diff shows all.", "dim"))
        self._put(Text("\n").join(shown), "    ", gap=False)

    def _result(self, message: Message) -> None:
        name = self._calls.pop(message.tool_call_id, "")
        result = readable(message.text)
        edit = self._edits.pop(message.tool_call_id, None)
        lines = result.strip().split("\n", RESULT_LINES)
        if result.startswith(FAILURES):
            text = plain(one_line(result, 400), "red")
        elif name in _SHOWN_OTHERWISE:
            return
        elif edit:
            text = plain(one_line(lines[0], 400), "dim")
        elif name == "run_shell":  # how it ended matters most
            lines = output_lines(result.strip())
            skipped = len(lines) - LAST_LINES - 1
            shown = [f"… {skipped + 1:,} earlier lines", *lines[-LAST_LINES:]] if skipped > 0 else lines
            text = cropped(plain("\n".join(line[:400] for line in shown) or "(no output)", "dim"))
        else:
            shown = [line[:400] for line in lines[:RESULT_LINES]]
            shown += [f"… {rest.count(chr(10)) + 1:,} more line(s)" for rest in lines[RESULT_LINES:]]
            text = cropped(plain("\n".join(shown) or "(no output)", "dim"))
        label = "" if message.tool_call_id == self._last_call and not self._calls else f"{one_line(name)}:\n"
        self._last_call = None
        line = text.blank_copy(label)
        self._put(line + text, "  └ ", "dim", gap=False)
        if edit:
            self._diff(edit)
        self._asked.pop((None, message.tool_call_id), None)

    def _brief(self, text: str, mark: str) -> None:
        self._put(cropped(plain(one_line(text, 300), "dim")), mark, "magenta", gap=False)

    def _put(self, what: RenderableType, mark: str = "  ", style: str = "", *, gap: bool = True) -> None:
        self._write([""] * gap + self._painter.lines(what, mark, style))


def _arguments(call: ToolCall) -> str:
    values = {
        k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in call.arguments.items()
    }
    if call.name in EDITING_TOOLS and "file_path" in values:
        return one_line(values["file_path"], 300)  # the diff says the rest
    main = next((name for name in values if len(values) == 1 or name in ("command", "file_path")), "")
    words = [values.pop(main)] if main else []
    return one_line(" ".join([*words, *(f"{k}={one_line(v, 60)}" for k, v in values.items())]), 300)
