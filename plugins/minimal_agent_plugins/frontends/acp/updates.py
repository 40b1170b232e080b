"""A session's events as an editor's updates."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from acp import schema

from minimal_agent import Message, Role
from minimal_agent.bus import Delta, Event, MessageAdded, ToolEnded, ToolStarted
from minimal_agent.cli import markdown_block, markdown_text, one_line
from minimal_agent.live import Snapshot
from minimal_agent.llm import ToolCall
from minimal_agent_plugins._shared.event_text import describe_inner_call
from minimal_agent_plugins._shared.fencing import readable
from minimal_agent_plugins._shared.sources import Source, sources
from minimal_agent_plugins._shared.tools.failures import FAILURES
from minimal_agent_plugins.search.actions.api import real_call
from minimal_agent_plugins.tools.todos.api import Todo, TodosChanged

_KINDS: dict[str, Any] = {
    "read_file": "read",
    "write_file": "edit",
    "edit_file": "edit",
    "edit_notebook": "edit",
    "todo_write": "think",
    "grep": "search",
    "glob": "search",
    "search_documents": "search",
    "search_memory": "search",
    "read_memory": "read",
    "run_shell": "execute",
    "shell_job": "execute",
    "web_fetch": "fetch",
    "web_extract": "fetch",
    "web_search": "search",
}


def said(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def plain(text: str) -> schema.ContentToolCallContent:
    """Editors render markdown, and this text is a tool's or a model's."""
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=markdown_block(text)))


def _source(source: Source) -> str:
    link = "<" + quote(source.url, safe="%/:?#@!$&'()*+,;=") + ">" if source.url else ""
    return f"- {markdown_text(source.title, 200)} {link}".rstrip() + "\n"


def plan(items: list[Todo]) -> schema.AgentPlanUpdate:
    entries = [schema.PlanEntry(**each, priority="medium") for each in items]
    return schema.AgentPlanUpdate(entries=entries)


class Updates:
    """Knows what the editor has been shown, so that a snapshot adds only the rest."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._messages = 0
        self._text = self._thought = ""
        self._statuses: dict[str, str] = {}
        self.diffs: dict[str, list[schema.FileEditToolCallContent]] = {}
        """Of each call that has no result yet."""

    def history(self, snapshot: Snapshot) -> Iterator[Any]:
        for message in snapshot.messages:
            if message.role is Role.USER and message.text:
                yield schema.UserMessageChunk(content=schema.TextContentBlock(text=message.text))
            yield from self._message(message)

    def of(self, event: Event) -> Iterator[Any]:
        if event.scope_id:
            return
        match event:
            case Snapshot():
                for message in event.messages[self._messages :]:
                    yield from self._message(message)
                self._messages = len(event.messages)
                yield from self._catch_up(event.partial_reasoning, event.partial_text)
            case Delta(chunk=chunk):
                if chunk.void:
                    if self._text:  # the protocol cannot take text back
                        yield said("\n\n*The reply broke off, and starts again.*\n\n")
                    self._text = self._thought = ""
                yield from self._stream(chunk.reasoning, chunk.text)
            case TodosChanged():
                yield plan(event.items)
            case MessageAdded():
                yield from self._message(event.message)
            case ToolStarted() if event.tool_call_id in self.diffs:
                yield schema.ToolCallProgress(
                    tool_call_id=event.tool_call_id, name=event.name, status="in_progress"
                )
            case ToolEnded() if event.tool_call_id in self.diffs:
                self._statuses[event.tool_call_id] = event.status
            case _ if hasattr(event, "inner_call"):
                yield schema.ToolCallStart(
                    tool_call_id=event.inner_call["tool_call_id"],
                    title=describe_inner_call(event.inner_call),
                    name=event.inner_call["tool"],
                    kind=_KINDS.get(event.inner_call["tool"], "other"),
                    status="completed" if event.inner_call["status"] == "ok" else "failed",
                    content=[plain(event.inner_call["text"])],
                )

    def _stream(self, thought: str, text: str) -> Iterator[Any]:
        self._thought += thought
        self._text += text
        if thought:
            yield schema.AgentThoughtChunk(content=schema.TextContentBlock(text=thought))
        if text:
            yield said(text)

    def _catch_up(self, thought: str, text: str) -> Iterator[Any]:
        return self._stream(thought[len(self._thought) :], text[len(self._text) :])

    def _message(self, message: Message) -> Iterator[Any]:
        self._messages += 1
        if message.role is Role.ASSISTANT:
            yield from self._catch_up(message.reasoning or "", message.text)
            if cited := sources(message.citations):
                yield said("\n\nSources:\n" + "".join(map(_source, cited)) + "\n")
            yield from (self._call(real_call(call)) for call in message.tool_calls or ())
        elif message.role is Role.TOOL and (id := message.tool_call_id):
            diffs = self.diffs.pop(id, [])
            ok = self._statuses.pop(id, "error" if message.text.startswith(FAILURES) else "ok") == "ok"
            yield schema.ToolCallProgress(
                tool_call_id=id,
                status="completed" if ok else "failed",
                content=[*diffs] if ok and diffs else [plain(readable(message.text))],
            )
        self._text = self._thought = ""

    def _call(self, call: ToolCall) -> schema.ToolCallStart:
        args = {key: value for key, value in call.arguments.items() if isinstance(value, str)}
        path = str(self._root / args["file_path"]) if "file_path" in args else None
        new = args.get("new_string", args.get("content")) if _KINDS.get(call.name) == "edit" else None
        if call.arguments.get("edits") or call.arguments.get("replace_all"):
            new = None  # one replacement would not show it all, so the approval has the tool's own diff
        self.diffs[call.id] = diffs = []
        if path and new is not None:
            diffs.append(
                schema.FileEditToolCallContent(path=path, old_text=args.get("old_string"), new_text=new)
            )
        return schema.ToolCallStart(
            tool_call_id=call.id,
            title=one_line(f"{call.name} {args.get('file_path') or next(iter(args.values()), '')}"),
            name=call.name,
            kind=_KINDS.get(call.name, "other"),
            status="pending",
            raw_input=call.arguments,
            locations=[schema.ToolCallLocation(path=path)] if path else None,
            content=[*diffs],
        )
