"""How often the right one of 1,000 tools is in the top 5. Run: python -m tests.evals.tool_search

With the argument `tuning`, it asks the queries that are kept for tuning, and shows their misses.
"""

import asyncio
import os
import sys
import tempfile
import tomllib
from pathlib import Path

from minimal_agent import tool
from minimal_agent_plugins.search.actions.entries import find
from minimal_agent_plugins.search.config import SearchConfig
from minimal_agent_plugins.search.embedders import MiniLM
from minimal_agent_plugins.search.index import FusedIndex

DATA = Path(__file__).with_name("tool_search_data")
QUERIES = tomllib.loads((DATA / "queries.toml").read_text())


def thousand_tools():
    def act(id: str = ""):
        return "done"

    data = tomllib.loads((DATA / "tools.toml").read_text())
    return [
        tool(
            name=f"{service}_{operation}_{thing}",
            description=text.format(thing=thing.replace("_", " "), service=service.title(), about=about),
        )(act)
        for service, things in data["services"].items()
        for thing, about in (each.split(": ") for each in things)
        for operation, text in data["operations"].items()
    ]


async def misses(tools, *, fused, queries=QUERIES):
    config = SearchConfig(wait_seconds=100)
    missed = {}
    async with FusedIndex(config, MiniLM(config) if fused else None) as index:
        for name, query in queries.items():
            found, notice = await find(index, tools, query, 5)
            assert notice is None, notice
            if name not in (names := [each.name for each in found]):
                missed[query] = names
    return missed


if __name__ == "__main__":
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    tuning = sys.argv[1:] == ["tuning"]
    queries = tomllib.loads((DATA / "tuning.toml").read_text()) if tuning else QUERIES
    with tempfile.TemporaryDirectory() as os.environ["HOME"]:
        for fused in (False, True):
            missed = asyncio.run(misses(thousand_tools(), fused=fused, queries=queries))
            print(f"{'fused' if fused else 'keywords'}: {len(queries) - len(missed)} of {len(queries)}")
    if tuning:
        for query, names in missed.items():
            print(f"  missed {query!r}: {', '.join(names)}")
