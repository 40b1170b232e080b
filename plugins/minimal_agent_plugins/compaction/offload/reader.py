"""read_result, which most agents are offered only once there is something to read."""

from collections.abc import Sequence

from pydantic import Field

from minimal_agent import BaseTool, ToolContext
from minimal_agent.agent import AgentSpec
from minimal_agent.plugins import off_loop
from minimal_agent.session import Blobs
from minimal_agent.tools import AnyTool, ToolError, ToolInput, ToolSource
from minimal_agent_plugins._shared.fencing import fence, is_fenced
from minimal_agent_plugins._shared.paging import page, search

from .step import Offloaded


class ReadResultInput(ToolInput):
    """Read or search the part of a long tool result that was left out."""

    id: str
    offset: int = Field(0, ge=0, description="Bytes to skip")
    search: str | None = Field(None, max_length=1000, description="Plain text to find")


class ReadResult(BaseTool[ReadResultInput, str]):
    name = "read_result"
    input_schema = ReadResultInput
    is_read_only = limits_output = True

    async def invoke(
        self, args: ReadResultInput, ctx: ToolContext, *, offloaded: Offloaded, blobs: Blobs
    ) -> str:
        if args.id not in offloaded.keys:
            raise ToolError(
                f"there is no result {args.id!r}. The latest is {next(reversed(offloaded.keys), None)!r}."
            )
        data = await blobs.get(offloaded.keys[args.id])
        if data is None:
            raise ToolError(f"the stored result {args.id} is missing or was changed.")
        if args.search:
            text = await off_loop(search, data, args.search, args.offset, offloaded.page)
        else:
            text = page(data, args.offset, offloaded.page)
        start = data[:64].decode(errors="ignore").removeprefix("tool error: ")
        return fence(text, f"the result {args.id}") if is_fenced(start) else text


class Readers(ToolSource):
    def __init__(self, offloaded: Offloaded) -> None:
        self._offloaded = offloaded

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        # A coding agent will need it, and a tool that comes later costs the provider's whole cache.
        is_expected = "shell" in agent.runtime.plugins.names and not agent.llm.profile
        return _READER if is_expected or self._offloaded.keys else ()


_READER = (ReadResult(),)
