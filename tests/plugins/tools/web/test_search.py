import json
import subprocess
import sys

import pytest
from ddgs.engines.duckduckgo import Duckduckgo

KEY = "tvly-test"


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", KEY)


def reply(origin, path, status=200, **body):
    origin.add(path, json.dumps(body).encode(), "application/json", status)


async def test_search_uses_tavily_when_there_is_a_key(origin, use, key):
    reply(
        origin, "/search", answer="42", results=[{"title": "T", "url": "https://a.example", "content": "C"}]
    )
    rules = {"allow": [{"host": "api.tavily.com"}]}
    text = await use("web_search", permissions=rules, query="q", include_answer=True, time_range="day")
    assert "Answer: 42\n\nT\nhttps://a.example\nC" in text
    assert origin.seen[0].headers["Authorization"] == f"Bearer {KEY}"
    assert (await origin.seen[0].json()).items() >= {
        "query": "q",
        "max_results": 5,
        "time_range": "day",
    }.items()


async def test_extract_through_tavily_reports_failures_and_obeys_host_rules(origin, use, key):
    urls = [origin.url + "/a", origin.url + "/b"]
    good, bad = {"url": urls[0], "raw_content": "Text"}, {"url": urls[1], "error": "gone"}
    reply(origin, "/extract", results=[good], failed_results=[bad])
    assert f"Text\n\n{urls[1]}\nFailed: gone" in await use("web_extract", urls=urls)
    for host in ("127.0.0.1", "api.tavily.com"):
        rules = {"allow": ["web_*"], "deny": [{"host": host}]}
        assert "permissions.deny" in await use("web_extract", permissions=rules, urls=urls)
    assert len(origin.seen) == 1


@pytest.mark.parametrize(("status", "cause"), [(401, "TAVILY_API_KEY"), (200, "usual form")])
async def test_a_tavily_failure_names_its_cause_and_not_the_key(origin, use, key, status, cause):
    reply(origin, "/search", status, detail={"error": KEY})
    text = await use("web_search", query="q")
    assert cause in text and KEY not in text


async def test_with_no_key_it_asks_duckduckgo_alone(origin, use, monkeypatch):
    page = b'<div class="result__body"><h2>Title</h2><a href="https://a.example/">Snippet</a></div>'
    monkeypatch.setattr(Duckduckgo, "search_url", origin.add("/html", page))
    # As a proxy, the test's server also catches any request that is meant for elsewhere.
    text = await use("web_search", {"proxy": origin.url}, query="q", include_raw_content=True)
    assert "Title\nhttps://a.example/\nSnippet" in text and "no Tavily key" in text
    assert [each.path for each in origin.seen] == ["/html"]


def test_the_schemas_are_small_and_import_nothing_heavy():
    program = """
import sys
from minimal_agent_plugins.tools.web import register_tools
print("".join(tool().as_llm_tool().model_dump_json(exclude_none=True) for tool in register_tools()))
assert not {"aiohttp", "yarl", "bs4", "lxml", "markdownify", "ddgs", "w3lib"} & set(sys.modules)
"""
    schemas = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True).stdout
    assert len(schemas) / 4 < 350
