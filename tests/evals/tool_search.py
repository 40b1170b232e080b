"""How often the right one of 1,000 tools is in the top 5. Run: python -m tests.evals.tool_search

With the argument `tuning`, it asks the queries that are kept for tuning, and shows their misses.
"""

import asyncio
import os
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from statistics import median

from minimal_agent import tool
from minimal_agent_plugins.search.actions.finder import Finder
from minimal_agent_plugins.search.config import SearchConfig
from minimal_agent_plugins.search.embedders import MiniLM
from minimal_agent_plugins.search.index import FusedIndex

DATA = Path(__file__).with_name("tool_search_data")
SETS = {name: tomllib.loads((DATA / f"{name}.toml").read_text()) for name in ("queries", "second", "tuning")}
QUERIES = SETS["queries"]
WAYS = {"keywords": (False, False), "fused": (True, False), "reranked": (True, True)}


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


async def misses(tools, *, fused, rerank=False, queries=QUERIES, seconds=None):
    config = SearchConfig(wait_seconds=100, embeddings="local" if fused else "off", rerank=rerank)
    missed = {}
    async with FusedIndex(config, MiniLM(config) if fused else None) as index:
        finder = Finder(config, index)
        for name, query in queries.items():
            start = time.perf_counter()
            found, notice = await finder.find(tools, query, 5)
            if seconds is not None:
                seconds.append(time.perf_counter() - start)
            assert notice is None, notice
            if name not in (names := [each.name for each in found]):
                missed[query] = names
    return missed


if __name__ == "__main__":
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    tuning = sys.argv[1:] == ["tuning"]
    tools = thousand_tools()
    with tempfile.TemporaryDirectory() as os.environ["HOME"]:
        for label in ["tuning"] if tuning else ["second", "queries"]:
            for way, (fused, rerank) in WAYS.items():
                queries, seconds = SETS[label], []
                missed = asyncio.run(
                    misses(tools, fused=fused, rerank=rerank, queries=queries, seconds=seconds)
                )
                print(
                    f"{label}, {way}: {len(queries) - len(missed)} of {len(queries)}. "
                    f"The first search took {seconds[0]:.2f} s, and the median {median(seconds):.3f} s."
                )
    if tuning:
        for query, names in missed.items():
            print(f"  missed {query!r}: {', '.join(names)}")
