import asyncio
import json
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from minimal_agent import LLM, Agent, session_runs
from minimal_agent.audit import verify_session
from minimal_agent.cli import configured_runtime
from minimal_agent.config import user_dir
from minimal_agent.testing import call
from minimal_agent_plugins.budget.api import Ledger
from minimal_agent_plugins.budget.prices.facts import Prices
from minimal_agent_plugins.replay.api import assert_replays
from minimal_agent_plugins.search.api import Document, Index
from minimal_agent_plugins.search.commands import index


@pytest.fixture
def provider(workspace):
    """It counts 10 tokens for each text."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(body := self.rfile.read(int(self.headers["Content-Length"])))
            server.keys.add((self.path, self.headers["Authorization"]))
            server.sent_headers += str(self.headers)
            texts = json.loads(body)["input"]
            vectors = [[1, 0] if "café" in text or "coffee" in text else [0, 1] for text in texts]
            data = [{"index": i, "embedding": vector} for i, vector in enumerate(vectors)]
            self.send_response(server.status)
            self.end_headers()
            usage = {"prompt_tokens": 10 * len(texts)}
            self.wfile.write(json.dumps({"data": data[::-1], "usage": usage}).encode())

        def log_message(self, *args): ...

    def configure(more="usd_per_mtok = 100", files=2):
        for number in range(files):
            (workspace / f"docs/{number}.md").write_text(f"Refund {number}" if number else "Un café")
        (user_dir() / "config.toml").write_text(
            '[search.sources.docs]\npath = "docs"\n[search]\nembeddings = "provider"\nmodel = "m"\n'
            f'base_url = "http://127.0.0.1:{server.server_port}/v1"\napi_key = "k"\n{more}'
        )

    user_dir().mkdir()
    (workspace / "docs").mkdir()
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.keys, server.status, server.configure = [], set(), 200, configure
        server.sent_headers = ""
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def spent():
    entries = await configured_runtime().service(Ledger).report(date.today())
    return [(each.spend.calls, round(each.spend.usd, 6)) for each in entries if each.model == "m"]


async def search(scripted, query):
    scripted.add(call("search_documents", query=query), "Done.")
    async with Agent.from_config(llm=scripted.llm()) as agent:
        result = await agent.ask("Look.")
    return agent, result, scripted.requests[-1].messages[-1].text


async def test_a_sessions_embeddings_are_billed_and_recorded_and_it_still_replays(provider, scripted):
    provider.configure()
    agent, result, found = await search(scripted, "coffee")
    assert found.startswith("docs/0.md") and provider.keys == {("/v1/embeddings", "Bearer k")}
    assert await spent() == [(2, 0.003)]
    folder = agent.session_manager.base_dir / result.session_id
    calls = [each for each in session_runs(folder)[0].calls if each.input.backend == "embeddings"]
    assert [each.input.body for each in calls] == provider.bodies
    assert [each.usage["prompt_tokens"] for each in calls] == [20, 10]
    assert verify_session(folder).ok and assert_replays(agent, folder).matched == 2


async def test_a_search_embeds_for_its_time_and_leaves_nothing_running(provider, scripted):
    provider.configure("wait_seconds = 0", files=40)
    assert "32 of 40" in (await search(scripted, "refund"))[2] and len(provider.bodies) == 1
    assert (await search(scripted, "coffee"))[2].startswith("docs/0.md") and len(provider.bodies) == 3


async def test_outside_a_run_they_reach_the_ledger_and_a_failure_leaves_keywords(provider):
    provider.configure('usd_per_mtok = 100\n[llm]\nmax_class = "light"')  # which is not about embeddings
    kept = configured_runtime().service(Index)
    await kept.sync("c", [Document("fr", "Un café"), Document("en", "A refund")])
    provider.status = 401
    assert [hit.id for hit in await kept.search("c", "refund")] == ["en"] and "HTTP 401" in kept.notice("c")
    provider.status = 200
    assert (await kept.search("c", "coffee"))[0].id == "fr"
    assert await spent() == [(2, 0.003)]


@pytest.mark.parametrize(
    ("price", "cause", "sent"),
    [("usd_per_mtok = 100", "budget.run_usd = 0.08", [(1, 0.032)]), ("", "search.usd_per_mtok", [])],
)
def test_a_cap_stops_the_index_command_before_the_call(provider, price, cause, sent):
    provider.configure(f"{price}\n[budget]\nrun_usd = 0.08", files=96)
    done = CliRunner().invoke(index, catch_exceptions=False)
    assert done.exit_code == 3 and cause in done.stderr
    assert asyncio.run(spent()) == sent and len(provider.bodies) == len(sent)


async def test_a_known_vendors_embeddings_have_the_tables_price():
    llm = LLM("text-embedding-3-small", api_key="k")
    assert (await Prices().of(llm)).input_usd_per_mtok == 0.02


async def test_the_chat_models_key_and_headers_are_not_sent(provider, monkeypatch):
    for name in ("OPENAI_API_KEY", "LLM_BACKEND_API_KEY", "OPENAI_ORG_ID"):
        monkeypatch.setenv(name, "sesame")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "x-key: sesame")
    provider.configure()
    path = user_dir() / "config.toml"
    path.write_text(path.read_text().replace('api_key = "k"', ""))
    kept = configured_runtime().service(Index)
    await kept.sync("c", [Document("fr", "Un café")])
    assert await kept.search("c", "coffee") and "sesame" not in provider.sent_headers
