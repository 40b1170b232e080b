"""search_documents."""

from collections.abc import Sequence
from itertools import chain, zip_longest

from pydantic import Field

from minimal_agent.errors import suggestion
from minimal_agent.llm import LLMTool
from minimal_agent.tools import Access, ToolContext, ToolError, ToolInput
from minimal_agent_plugins.environment.api import Environment, ReadableFolders, WorkspaceTool

from .api import Hit, Index
from .sources import Source, collection_of

MAX_NOTES = 10


class SearchDocumentsInput(ToolInput):
    query: str = Field(min_length=1, max_length=2000, description="Plain words")
    source: str | None = Field(None, description="All of them, if left out")
    limit: int = Field(5, ge=1, le=20)


class SearchDocuments(WorkspaceTool[SearchDocumentsInput, str]):
    name = "search_documents"
    input_schema = SearchDocumentsInput
    is_read_only = True
    category = "files"

    def __init__(self, sources: Sequence[Source]) -> None:
        super().__init__()
        self._sources = sources

    def as_llm_tool(self) -> LLMTool:
        listed = "".join(f"\n- {s.name}: {s.settings.description or s.settings.path}" for s in self._sources)
        description = f"Find passages, with their file and lines, in these sources:{listed}"
        return LLMTool.from_model(self.input_schema, name=self.name, description=description)

    def _chosen(self, args: SearchDocumentsInput) -> list[Source]:
        wanted = (args.source or "").strip().casefold()
        return [source for source in self._sources if wanted in ("", source.name.casefold())]

    def accesses(self, args: SearchDocumentsInput, ctx: ToolContext) -> list[Access]:
        workspace = self.workspace(ctx)
        return [Access("search", str(source.place(workspace)), workspace) for source in self._chosen(args)]

    async def invoke(
        self,
        args: SearchDocumentsInput,
        ctx: ToolContext,
        *,
        index: Index,
        environment: Environment,
        readable: ReadableFolders,
    ) -> str:
        if not (sources := self._chosen(args)):
            names = [source.name for source in self._sources]
            raise ToolError(f"there is no source {args.source!r}. {suggestion(args.source or '', names)}")
        workspace = self.workspace(ctx)
        found: list[list[Hit]] = []
        notes: list[str] = []
        for source in sources:
            collection = collection_of(workspace, source.name)
            try:
                documents, skipped = await source.read(workspace, environment, readable)
                await index.sync(collection, documents)
                # A session under other rules may sync the same collection meanwhile.
                allowed = {document.id for document in documents}
                found.append(
                    await index.search(collection, args.query, limit=args.limit, keep=allowed.__contains__)
                )
            except ToolError as error:
                notes.append(f"The source {source.name} was not searched: {error}")
                continue
            notes += [f"Skipped: {each}" for each in skipped[:MAX_NOTES]]
            if len(skipped) > MAX_NOTES:
                hint = "" if ctx.session.owner else " `minimal-agent index` names them."
                notes.append(f"{len(skipped) - MAX_NOTES:,} more were skipped.{hint}")
            notes += filter(None, [index.notice(collection)])
        if not found:
            raise ToolError(" ".join(notes))
        # Scores don't compare across sources, so each gives its best in turn.
        hits = filter(None, chain.from_iterable(zip_longest(*found)))
        passages = dict.fromkeys(f"{hit.id}:{hit.first_line}-{hit.last_line}\n{hit.text}" for hit in hits)
        return "\n\n".join([*(list(passages)[: args.limit] or ["No matches."]), *(f"[{n}]" for n in notes)])
