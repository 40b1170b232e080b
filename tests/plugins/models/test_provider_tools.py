import json

import pytest

from minimal_agent import Agent, Citation, ConfigError, Message, ProviderTool, SessionManager, tool
from minimal_agent.audit import verify_session
from minimal_agent.llm import LLM
from minimal_agent.testing import Raw
from minimal_agent_plugins._shared.sources import sources_text
from minimal_agent_plugins.frontends.run.display import Display
from minimal_agent_plugins.frontends.run.report import Report
from minimal_agent_plugins.frontends.webui import shown
from minimal_agent_plugins.replay.api import assert_replays
from tests.plugins.models.anthropic import server as messages
from tests.plugins.models.responses import server as responses
from tests.plugins.models.responses.support import TypedServer

URL = "https://tides.example/leith"
SEARCH = ProviderTool({"type": "web_search_20250305", "name": "web_search"})
USE = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tide"}}
PAGE = {"type": "web_search_result", "url": URL, "title": "Tides", "encrypted_content": "SEALED"}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [PAGE]}
PLACE = {"type": "web_search_result_location", "url": URL, "title": "Tides", "cited_text": "12:00"}
ANSWER = [{"type": "text", "text": "High tide: "}, {"type": "text", "text": "noon", "citations": [PLACE]}]
CITED = Citation(url=URL, title="Tides", quote="12:00", start=11, end=15)
NOTE = {"type": "url_citation", "url": URL, "title": "Tides", "start_index": 0, "end_index": 4}
ITEMS = [
    {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}},
    {"type": "web_search_call", "id": "ws_2", "status": "completed", "action": {"type": "open_page"}},
    {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": "Noon", "annotations": [NOTE]}],
    },
]
FREE = {"input_usd_per_mtok": 0, "output_usd_per_mtok": 0}


def said(content, stop="end_turn", searches=0, **more):
    usage = messages.USAGE | {"server_tool_use": {"web_search_requests": searches}}
    return messages.REPLY | {"content": content, "stop_reason": stop, "usage": usage, **more}


def claude_events(reply):
    for event in messages.events(reply):
        cited = event.get("content_block", {}).pop("citations", ())
        if event["type"] == "message_delta":
            event["usage"] = reply["usage"]
        yield event
        for each in cited:
            delta = {"type": "citations_delta", "citation": each}
            yield {"type": "content_block_delta", "index": event["index"], "delta": delta}


def serving(events, *replies):
    left = list(replies)
    return TypedServer(lambda body: None, events, lambda _: left.pop(0) if left[1:] else left[0])


def llm_at(server, backend="anthropic", api="messages", name="m", **more):
    settings = FREE | {"api": api}
    return LLM(name, backend=backend, base_url=server.url, api_key="dummy", settings=settings, **more)


@pytest.fixture
def agent(tmp_path):
    return lambda llm, tools=(SEARCH,), **more: Agent(
        llm, tools, session_manager=SessionManager(base_dir=tmp_path / "sessions"), **more
    )


@pytest.mark.parametrize("stream", [False, True])
async def test_a_search_is_bounded_cited_billed_and_sent_back_after_a_resume(agent, stream):
    with serving(claude_events, said([USE, FOUND, *ANSWER], searches=2)) as server:
        result = await agent(llm_at(server)).ask("When?", stream=stream)
        await agent(llm_at(server)).ask("Sure?", session=result.session_id)
    assert server.requests[0]["tools"] == [SEARCH.definition | {"max_uses": 5}]
    assert "provider_tools" not in server.requests[0]
    assert (result.text, result.citations) == ("High tide: noon", [CITED])
    assert (result.usage.tool_uses, result.cost_usd) == ({"web_search": 2}, pytest.approx(0.02))
    assert server.requests[1]["messages"][1]["content"] == [USE, FOUND, *ANSWER]


def test_a_run_with_a_provider_tool_verifies_and_replays(agent, tmp_path):
    with serving(claude_events, said([USE], "pause_turn"), said([FOUND, *ANSWER], searches=1)) as server:
        result = agent(llm_at(server)).ask_sync("When?")
        folder = tmp_path / "sessions" / result.session_id
        assert verify_session(folder).ok
        assert_replays(agent(llm_at(server)), folder)
    assert len(server.requests) == 2


def test_a_workspace_adds_one_only_once_it_is_trusted(cli, workspace):
    (workspace / "minimal_agent.toml").write_text('[[provider_tools]]\ndefinition = {type = "x"}\n')
    assert not Agent.from_config(workspace_root=workspace, llm="openai:m", plugins=[]).spec.options
    assert cli("trust", "--yes").returncode == 0
    trusted = Agent.from_config(workspace_root=workspace, llm="openai:m", plugins=[])
    assert trusted.spec.options == {"provider_tools": [{"definition": {"type": "x"}}]}


async def test_a_paused_turn_goes_back_as_it_is_in_its_container(agent):
    box = {"id": "box_1", "expires_at": "2999-01-01T00:00:00Z"}
    with serving(claude_events, said([USE], "pause_turn", container=box), said([FOUND, *ANSWER])) as server:
        result = await agent(llm_at(server)).ask("When?")
        await agent(llm_at(server)).ask("Sure?", session=result.session_id)
        await agent(llm_at(server)).ask("Sure?", history=[result.messages[0], result.messages[-1]])
        await agent(llm_at(server)).ask("Never mind.", history=result.messages[:2])
    _, going_on, later, cut, left = (each["messages"] for each in server.requests[:5])
    assert going_on[-1] == {"role": "assistant", "content": [USE]}
    assert server.requests[1]["container"] == "box_1"
    assert later[1]["content"] == [USE, FOUND, *ANSWER]
    assert cut[1]["content"] == ANSWER
    assert "srvtoolu_1" not in json.dumps(left)


@pytest.mark.parametrize("stream", [False, True])
async def test_responses_bounds_cites_bills_and_sends_items_back(agent, stream):
    with serving(responses.events, responses.REPLY | {"output": ITEMS}) as server:
        own = agent(llm_at(server, "openai", "responses"), [ProviderTool({"type": "web_search"}, max_uses=3)])
        result = await own.ask("When?", stream=stream)
        await own.ask("Sure?", session=result.session_id)
    first, second = server.requests
    assert (first["tools"], first["max_tool_calls"]) == ([{"type": "web_search"}], 3)
    assert result.citations == [Citation(url=URL, title="Tides", start=0, end=4)]
    assert result.cost_usd == pytest.approx(0.01)
    assert second["input"][-4:-1] == ITEMS


async def test_chat_completions_take_the_tool_and_give_citations(agent):
    message = {"content": "Noon", "annotations": [{"type": "url_citation", "url_citation": NOTE}]}
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.007}
    with serving(
        None, {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}
    ) as server:
        search = ProviderTool({"type": "openrouter:web_search"})
        result = await agent(llm_at(server, "openrouter", "chat"), [search]).ask("When?")
    assert server.requests[0]["tools"] == [{"type": "openrouter:web_search", "parameters": {"max_uses": 5}}]
    assert ([each.url for each in result.citations], result.cost_usd) == ([URL], 0.007)


async def test_a_fallback_gets_its_own_tool_and_the_sources_as_text(agent):
    with (
        serving(claude_events, said([USE, FOUND, *ANSWER])) as claude,
        serving(responses.events, responses.REPLY | {"output": ITEMS}) as gpt,
    ):
        llm = llm_at(claude, max_retries=0, fallbacks=[llm_at(gpt, "openai", "responses")])
        with pytest.raises(ConfigError, match="openai:m cannot take"):
            await agent(llm).ask("When?")
        assert not claude.requests
        tools = [
            ProviderTool(SEARCH.definition, backend="anthropic"),
            ProviderTool({"type": "web_search"}, backend="openai"),
        ]
        result = await agent(llm, tools).ask("When?")
        claude.queued.append(Raw(b"{}", status=500))
        await agent(llm, tools).ask("Sure?", session=result.session_id)
    assert gpt.requests[0]["tools"] == [{"type": "web_search"}]
    assert gpt.requests[0]["input"][-2]["content"] == f"High tide: noon\n\nSources:\n- {URL}"


@pytest.mark.parametrize(
    ("backend", "api", "definition", "why"),
    [
        ("anthropic", "messages", {"type": "web_fetch"}, "end in a date"),
        ("anthropic", "messages", {"type": "bash_20250124"}, "does not run it"),
        ("openai", "responses", {"type": "mcp"}, "Nobody can approve"),
        ("openai", "chat", {"type": "web_search"}, "runs none"),
        ("openrouter", "chat", {"type": "web_fetch"}, "prefix"),
    ],
)
async def test_a_tool_that_does_not_fit_fails_before_any_call(agent, backend, api, definition, why):
    with serving(None, {}) as server, pytest.raises(ConfigError, match=why):
        await agent(llm_at(server, backend, api), [ProviderTool(definition)]).ask("When?")
    assert not server.requests


def test_bad_definitions_are_refused_and_no_credential_is_repeated(agent):
    with pytest.raises(ConfigError, match="on the record") as caught:
        ProviderTool({"type": "mcp", "authorization": "hush"})
    assert "hush" not in str(caught.value)
    with pytest.raises(ConfigError, match="whole number"):
        ProviderTool({"type": "web_search"}, max_uses=0)
    with pytest.raises(ConfigError, match="antropic"):
        agent("openai:m", [ProviderTool({"type": "web_search"}, backend="antropic")])

    @tool
    def web_search() -> str:
        """Search."""

    with pytest.raises(ConfigError, match="both named"):
        agent("openai:m", [web_search, SEARCH])


@pytest.mark.parametrize(
    ("listed", "why"),
    [
        ({"definition": SEARCH.definition}, "run_usd"),
        ({"definition": {"type": "new_thing_20300101"}}, "usd_per_use"),
        ({"definition": SEARCH.definition, "max_uses": 2}, None),
    ],
)
async def test_fees_of_tools_from_settings_are_reserved_before_the_call(agent, listed, why):
    config = {"budget": {"run_usd": 0.03}, "provider_tools": [listed]}
    with serving(claude_events, said(ANSWER)) as server:
        result = await agent(llm_at(server), [], config=config, plugins=["budget"]).ask("When?")
    assert (result.status, len(server.requests)) == (("limit", 0) if why else ("completed", 1))
    assert not why or why in result.reason


async def test_the_stream_yields_citations(agent):
    with serving(claude_events, said([USE, FOUND, *ANSWER])) as server:
        events = [each async for each in agent(llm_at(server)).stream("When?")]
    assert [each for each in events if isinstance(each, Citation)] == [CITED]


@pytest.mark.parametrize(("status", "ends"), [("queued", "truncated"), ("complete", "completed")])
async def test_a_response_that_was_accepted_is_never_submitted_again(agent, status, ends):
    reply = responses.REPLY | {"status": status, "output": ITEMS if ends == "completed" else []}
    with serving(None, reply) as server:
        result = await agent(llm_at(server, "openai", "responses"), []).ask("When?")
    assert (result.status, len(server.requests)) == (ends, 1)


def test_sources_stay_text_and_only_web_addresses_become_links():
    cited = [CITED, CITED, Citation(url="javascript:alert(1)", title="<b>Bold</b>\x1b\nline")]
    assert sources_text(cited) == f"Sources:\n[1] Tides - {URL}\n[2] <b>Bold</b> line"
    html = shown.message(Message(role="assistant", content="Noon", citations=cited))["html"]
    # Its number in the text, and its entry in the list.
    assert html.count("<a ") == html.count(f'<a href="{URL}"') == 2
    assert "<b>" not in html


def test_a_message_without_citations_is_stored_as_before():
    assert "citations" not in Message(role="assistant", content="Noon").model_dump()


def test_run_lists_the_sources(cli, model):
    message = {"content": "Noon", "annotations": [{"type": "url_citation", "url_citation": NOTE}]}
    model.add(Raw(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()))
    assert cli("run", "When?").stdout == f"Noon\n\nSources:\n[1] Tides - {URL}\n"


@pytest.mark.parametrize("paused", [False, True])
async def test_a_failed_search_shows_with_its_query(agent, paused):
    failed = FOUND | {"content": {"type": "web_search_tool_result_error", "error_code": "too_many_requests"}}
    replies = (
        [said([USE], "pause_turn"), said([failed, *ANSWER])] if paused else [said([USE, failed, *ANSWER])]
    )
    with serving(claude_events, *replies) as server:
        *events, result = [each async for each in agent(llm_at(server)).stream("When?")]
    [use] = result.provider_tool_uses
    assert (use.name, use.query, use.error) == ("web_search", "tide", "too_many_requests")
    assert [each for each in events if isinstance(each, type(use))][-1].error == use.error
    assert "(failed: too_many_requests)" in shown.message(result.messages[-1])["html"]


async def test_a_failed_responses_search_shows_in_run(agent, capsys):
    failed = ITEMS[0] | {"status": "failed", "action": {"type": "search", "query": "tide"}}
    with serving(None, responses.REPLY | {"output": [failed, *ITEMS[1:]]}) as server:
        result = await agent(llm_at(server, "openai", "responses"), []).ask("When?")
    assert [(each.query, each.error) for each in result.provider_tool_uses] == [
        ("tide", "failed"),
        (None, None),
    ]
    Display(Report(), [], show_answer=True)._message(result.messages[-1], None)
    assert "> web_search tide (failed: failed)" in capsys.readouterr().err


async def test_a_bare_web_search_is_the_vendors_own_and_a_source_is_listed_once(agent):
    with serving(claude_events, said([USE, FOUND, *ANSWER], "pause_turn"), said(ANSWER[1:])) as server:
        bare = [ProviderTool({"type": "web_search"})]
        result = await agent(llm_at(server), bare).ask("When?")
        with pytest.raises(ConfigError, match="pydantic-ai-google"):
            await agent(llm_at(server, "gemini", "chat"), bare).ask("When?")
    assert server.requests[0]["tools"] == [SEARCH.definition | {"max_uses": 5}]
    assert (len(server.requests), result.citations) == (2, [CITED])
