"""Tools as the catalog shows and searches them."""

import hashlib
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from minimal_agent.llm import LLMTool
from minimal_agent.plugins import off_loop
from minimal_agent.tools import AnyTool
from minimal_agent_plugins._shared.text import shortened
from minimal_agent_plugins.search.api import Document, Index

SUMMARY = 200
_schemas: WeakKeyDictionary[AnyTool, LLMTool] = WeakKeyDictionary()


def schema(tool: AnyTool) -> LLMTool:
    if tool not in _schemas:
        _schemas[tool] = tool.as_llm_tool()
    return _schemas[tool]


def line(tool: AnyTool) -> str:
    return f"{tool.name}: {shortened(schema(tool).description, SUMMARY)}"


def group(tool: AnyTool) -> str:
    return tool.server or tool.category or tool.name.partition("_")[0]


async def find(
    index: Index, tools: Sequence[AnyTool], query: str, limit: int
) -> tuple[list[AnyTool], str | None]:
    """The best tools, and the index's notice."""
    collection, documents = await off_loop(_documents, tools)
    await index.sync(collection, documents)
    # A long description is several chunks.
    hits = await index.search(collection, query, limit=limit * 10)
    by_name = {tool.name: tool for tool in tools}
    names = dict.fromkeys([query.strip(), *(hit.id for hit in hits)])
    return [by_name[name] for name in names if name in by_name][:limit], index.notice(collection)


def _documents(tools: Sequence[AnyTool]) -> tuple[str, list[Document]]:
    """Named by content, so that sessions with other tools never sync over each other."""
    documents = [Document(tool.name, schema(tool).description, tool.name.replace("_", " ")) for tool in tools]
    return f"tools:{hashlib.sha256(ascii(documents).encode()).hexdigest()}", documents
