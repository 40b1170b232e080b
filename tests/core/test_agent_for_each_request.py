"""What is kept between requests, and what never is."""

import shutil
import weakref
from dataclasses import dataclass

import pytest

from minimal_agent import Agent, Inject, Middleware, SessionManager, hookimpl, tool
from minimal_agent._storage import log as log_module, recent
from minimal_agent.audit import verify_session
from minimal_agent.session import SessionNotFoundError
from minimal_agent.testing import ScriptedModel, call
from tests.support import collected


@dataclass
class Customer:
    name: str


@tool
def whoami(*, customer: Inject[Customer]) -> str:
    return customer.name


def counting():
    return ScriptedModel(lambda request: f"Reply {len(request.messages)}.")


def sent(model):
    return [message.text for message in model.requests[-1].messages[1:]]


async def asked(agent, *prompts, **arguments):
    session_id = None
    for prompt in prompts:
        session_id = (await agent.ask(prompt, session=session_id, **arguments)).session_id
    return session_id


async def verified(agent, session_id):
    report = verify_session(await agent.load_session(session_id))
    assert report.problems == []
    return report.verified


async def test_the_next_ask_parses_and_encodes_only_what_is_new(monkeypatch):
    model = counting()
    agent = Agent(model.llm())
    session_id = await asked(agent, "One.", "Two.")
    parsed, encoders = [], []
    connection = type(await agent.llm.prepare())
    monkeypatch.setattr(log_module, "parse_message", parsed.append)
    monkeypatch.setattr(connection, "encoder", encoders.append)
    await agent.ask("Three.", session=session_id)
    monkeypatch.undo()
    assert (parsed, encoders) == ([], [])
    assert sent(model) == ["One.", "Reply 2.", "Two.", "Reply 4.", "Three."]
    assert await verified(agent, session_id) == 3


@pytest.mark.parametrize("rewinds", [False, True])
async def test_it_catches_up_with_another_handle(rewinds):
    model = counting()
    agent = Agent(model.llm())
    other = await agent.create_session()
    await agent.ask("One.", session=other)
    after_one = other.history.position
    await agent.ask("Two.", session=other.session_id)
    if rewinds:
        async with other.history.exclusive():
            other.history.rewind(after_one)
    await agent.ask("Elsewhere.", session=other)
    await agent.ask("Three.", session=other.session_id)
    assert sent(model)[::2] == ["One.", *([] if rewinds else ["Two."]), "Elsewhere.", "Three."]
    assert await verified(agent, other.session_id) == 4


@pytest.mark.parametrize("prompts", [["Uno."], ["Uno.", "Dos."], ["Uno.", "Dos.", "Tres."]])
async def test_other_records_under_the_same_id_are_read_afresh(prompts):
    model = counting()
    agent = Agent(model.llm())
    ours, theirs = await asked(agent, "One.", "Two."), await asked(agent, *prompts)
    folder = agent.session_manager.base_dir
    shutil.rmtree(folder / ours)
    shutil.copytree(folder / theirs, folder / ours)
    await agent.ask("Last.", session=ours)
    assert sent(model)[::2] == [*prompts, "Last."]
    assert await verified(agent, ours) == len(prompts) + 1


async def test_a_session_that_was_deleted_or_given_away_is_not_found():
    agent = Agent(counting().llm())
    deleted, given = [await asked(agent, "One.", "Two.", owner="ann") for _ in range(2)]
    shutil.rmtree(agent.session_manager.base_dir / deleted)
    SessionManager().assign(given, "bob")
    for session_id in (deleted, given):
        with pytest.raises(SessionNotFoundError):
            await agent.ask("Three.", session=session_id, owner="ann")
    listed = [agent.session_manager.list_sessions(owner=owner) for owner in ("ann", "bob")]
    assert [[meta.session_id for meta in metas] for metas in listed] == [[], [given]]


async def test_what_is_kept_is_bounded_and_holds_no_service(monkeypatch):
    monkeypatch.setattr(recent, "MAX_SESSIONS", 2)
    agent = Agent(ScriptedModel([call("whoami"), "Done."] * 6).llm(), [whoami])
    customer = Customer("Ann")
    for _ in range(3):
        await asked(agent, "One.", "Two.", services={Customer: customer})
    assert len(recent.recent_sessions._kept) == 2
    customer = weakref.ref(customer)
    await collected(customer)


class Signing(Middleware):
    def __init__(self, text):
        self.text = text

    async def wrap_tool(self, call, call_next):
        self.text += "!"
        return await call_next(call)


class Greeter:
    lifetime = "process"

    def __init__(self, customer: Customer) -> None:
        self.name = customer.name


class Shared:
    lifetime = "process"
    is_open = False

    async def __aenter__(self):
        self.is_open = True

    async def __aexit__(self, *_):
        self.is_open = False


class Services:
    @hookimpl
    def register_services(self):
        return [Greeter, Shared]


async def test_agents_share_only_the_components_that_need_nothing_of_their_own():
    model, plugin = ScriptedModel([call("whoami"), "Done."] * 2), Services()
    layers = {name: Signing(name) for name in ("Ann", "Bob")}
    ann, bob = (
        Agent(
            model.llm(), [whoami], plugins=[plugin], services={Customer: Customer(name)}, middleware=[layer]
        )
        for name, layer in layers.items()
    )
    shared = ann.runtime.service(Shared)
    assert bob.runtime.service(Shared) is shared
    for agent, name in ((ann, "Ann"), (bob, "Bob")):
        await agent.ask("Who am I?")
        assert (sent(model)[-1], agent.runtime.service(Greeter).name) == (name, name)
    assert [layer.text for layer in layers.values()] == ["Ann!", "Bob!"]
    await ann.aclose()
    assert shared.is_open
    await bob.aclose()
    assert not shared.is_open


async def test_a_plugins_tool_can_take_a_service_that_only_runs_bring():
    class Tools:
        @hookimpl
        def register_tools(self):
            return [whoami]

    model = ScriptedModel([call("whoami"), "Done."])
    await Agent(model.llm(), plugins=[Tools()]).ask("Who am I?", services={Customer: Customer("Ann")})
    assert sent(model)[-1] == "Ann"
