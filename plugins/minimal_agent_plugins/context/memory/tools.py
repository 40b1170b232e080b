"""The four tools, and the index that the model always sees."""

from typing import Annotated

from pydantic import AfterValidator, Field

from minimal_agent import BaseTool, SessionView, ToolContext
from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolError, ToolInput
from minimal_agent_plugins._shared.fencing import fence
from minimal_agent_plugins._shared.threat_scan import refuse_threats, scan
from minimal_agent_plugins.search.api import Document, Index

from .format import MAX_BYTES, MAX_DESCRIPTION, compose, description, index, normalized_name
from .session import SessionMemories

MAX_LISTED = 100


def _name(given: str) -> str:
    return normalized_name(given).removesuffix(".md")


Name = Annotated[str, Field(max_length=300), AfterValidator(_name)]


class RememberInput(ToolInput):
    """Keep a fact for later sessions. An existing memory is added to, unless you replace it."""

    name: Name = Field(description='Start it with "own/" to keep it from other agents')
    description: str = Field(min_length=1, max_length=MAX_DESCRIPTION)
    content: str = Field(min_length=1, max_length=MAX_BYTES)
    replace: bool = False


class Remember(BaseTool[RememberInput, str]):
    name = "remember"
    input_schema = RememberInput
    category = "memory"
    is_idempotent = True

    async def invoke(self, args: RememberInput, ctx: ToolContext, *, memories: SessionMemories) -> str:
        await off_loop(refuse_threats, f"{args.name}\n\n{args.description}\n\n{args.content}", "The memory")
        about, content = ctx.session.redact(args.description), ctx.session.redact(args.content)
        origin = ctx.session.origin

        def edit(old: str | None) -> str:
            new = compose(old, about, content, replace=args.replace, origin=origin)
            if len(new.encode(errors="replace")) > MAX_BYTES:
                raise ToolError("a memory may hold 64 KiB. Replace it with a shorter one, or start another.")
            return new

        await memories.change(args.name, edit)
        return f"Remembered as {args.name}."


class ReadMemoryInput(ToolInput):
    """Read a memory."""

    name: Name


class ReadMemory(BaseTool[ReadMemoryInput, str]):
    name = "read_memory"
    input_schema = ReadMemoryInput
    category = "memory"
    is_read_only = True

    async def invoke(self, args: ReadMemoryInput, ctx: ToolContext, *, memories: SessionMemories) -> str:
        texts = await memories.texts()
        return await off_loop(_fence_if_suspect, _existing(args.name, texts.get(args.name)))


class SearchMemoryInput(ToolInput):
    """Search the memories."""

    query: str = Field(min_length=1, max_length=1000)


class SearchMemory(BaseTool[SearchMemoryInput, str]):
    name = "search_memory"
    input_schema = SearchMemoryInput
    category = "memory"
    is_read_only = True

    async def invoke(
        self, args: SearchMemoryInput, ctx: ToolContext, *, memories: SessionMemories, search: Index
    ) -> str:
        texts = await memories.texts()
        documents = (Document(name, text, f"{name} {description(text)}") for name, text in texts.items())
        await search.sync(memories.collection, documents)
        hits = await search.search(memories.collection, args.query)
        found = [
            _fence_if_suspect(f"{hit.id}.md:{hit.first_line}-{hit.last_line}\n{hit.text}") for hit in hits
        ]
        notice = search.notice(memories.collection)
        return "\n\n".join([*(found or ["No memory matches."]), *([f"[{notice}]"] if notice else [])])


class ForgetInput(ToolInput):
    """Delete a memory."""

    name: Name


class Forget(BaseTool[ForgetInput, str]):
    name = "forget"
    input_schema = ForgetInput
    category = "memory"

    async def invoke(self, args: ForgetInput, ctx: ToolContext, *, memories: SessionMemories) -> str:
        def edit(old: str | None) -> None:
            _existing(args.name, old)

        await memories.change(args.name, edit)
        return f"Forgot {args.name}."


class MemoryIndex:
    name = "memory"
    stays = True
    lifetime = "process"

    async def gather(self, session: SessionView, *, memories: SessionMemories) -> str | None:
        lines = index(await memories.texts()) if session.workspace_root else []
        # A cloned repository can bring memories of its own.
        shown = [line for line in lines[:MAX_LISTED] if not scan(line)]
        more = [f"({len(lines) - len(shown)} more: use search_memory)"] if len(lines) > len(shown) else []
        return "\n".join(["Your memories, which read_memory opens:", *shown, *more]) if lines else None


def _fence_if_suspect(text: str) -> str:
    """What `remember` would have refused came from elsewhere, such as a cloned repository."""
    return fence(text, "a memory file") if scan(text) else text


def _existing(name: str, text: str | None) -> str:
    if text is None:
        raise ToolError(f"there is no memory {name!r}. Find one with search_memory.")
    return text
