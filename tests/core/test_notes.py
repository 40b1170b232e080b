"""Sources whose text stays where it was sent."""

from itertools import pairwise
from pathlib import Path

import pytest

from minimal_agent import Agent, Context, hookimpl
from minimal_agent.audit import verify_session
from minimal_agent.context import Placement
from minimal_agent.session import before_run
from minimal_agent.testing import call
from minimal_agent_plugins.compaction.api import compact
from minimal_agent_plugins.replay.api import assert_replays
from tests.benchmarks.prefix import kept, make_repository, replies
from tests.support import add, results, texts, user


class Board:
    name, stays = "board", True

    def __init__(self, placement=Placement.RUN, text="Use tabs."):
        self.placement, self.text = placement, text

    async def gather(self, session):
        if isinstance(self.text, Exception):
            raise self.text
        return self.text


def told(request):
    return "\n".join(texts(request.messages))


async def test_each_request_of_the_coding_agent_begins_with_the_whole_of_the_last(model, workspace):
    def agent():
        return Agent.from_config(llm=model.llm(), plugins=["standard"])

    make_repository()
    session_id = None
    for turn in range(4):
        model.add(*replies(turn))
        async with agent() as fresh:
            result = await fresh.ask(f"Part {turn}.", session=session_id, permission_callback=lambda *_: True)
        session_id = result.session_id
    assert {kept(old, new) for old, new in pairwise(model.requests)} == {1}
    assert not [each for each in results(model.requests[-1]) if "error" in each]
    last = str(model.requests[-1]["messages"])
    assert [last.count(each) for each in ("library pure", '"agentsMd"', '"gitStatus"')] == [1, 1, 4]
    assert "Part 2 is done" in str(model.requests[-1]["messages"][1:]).partition("Done with part 2")[2]
    session = await agent().load_session(session_id)
    assert not [each for each in texts(session.context.store.messages) if "<context" in each]
    assert verify_session(session).problems == []
    assert assert_replays(agent(), session).matched == len(model.requests)


@pytest.mark.parametrize("placement", Placement)
async def test_it_is_sent_again_only_when_it_changes_or_ends(scripted, placement):
    session_id = None
    for text in ("Use tabs.", "Use tabs.", "Use spaces.", OSError("busy"), None, None, "Use tabs."):
        scripted.add("ok")
        agent = Agent(scripted.llm(), context_sources=[Board(placement, text)])
        session_id = (await agent.ask("go", session=session_id)).session_id
    assert all(new.messages[: len(old.messages)] == old.messages for old, new in pairwise(scripted.requests))
    assert [told(each).count('"board"') for each in scripted.requests] == [1, 1, 2, 2, 3, 3, 4]
    assert "no longer applies" in scripted.requests[4].messages[-1].text
    assert ("Use tabs." in scripted.requests[0].messages[0].text) == (placement is Placement.SESSION)
    assert assert_replays(agent, await agent.load_session(session_id)).matched == 7


@pytest.mark.parametrize("placement", Placement)
async def test_it_is_there_after_a_rewind_to_before_it_was_sent(scripted, placement):
    scripted.add("a", "b", "c")
    agent = Agent(scripted.llm(), context_sources=[Board(placement)])
    session = await agent.create_session()
    await agent.ask("one", session=session)
    history = session.context.session.history
    async with history.exclusive():
        history.rewind(before_run(history, 1))
    await agent.ask("two", session=session)
    await agent.ask("three", session=session.session_id)
    assert [told(each).count("Use tabs.") for each in scripted.requests] == [1, 1, 1]
    assert scripted.requests[2].messages[:2] == scripted.requests[1].messages


async def test_it_is_whole_after_a_compaction_and_then_stays_again(scripted):
    rules = "".join(f"Rule {number}.\n" for number in range(600))
    agent = Agent(scripted.llm(), context_sources=[Board(text=rules)], plugins=["compaction"])
    session = await agent.create_session()
    scripted.add("a", "b", "c", "Notes.", "d", "e")
    for text in ("one", "two", "three"):
        await agent.ask(text, session=session)
    await compact(agent, session)
    for text in ("four", "five"):
        await agent.ask(text, session=session.session_id)
    after, later = scripted.requests[-2:]
    assert "Notes." in told(after) and told(after).count(rules) == told(after).count('"board"') == 1
    assert later.messages[: len(after.messages)] == after.messages
    assert_replays(agent, session)


class LastThree(Context):
    def project(self):
        return self.store.messages[-3:]


class Copying(Context):
    def project(self):
        return [each.model_copy() for each in self.store.messages]


@pytest.mark.parametrize("context_cls", [LastThree, Copying])
async def test_it_outlasts_a_context_that_drops_or_copies_messages(scripted, context_cls):
    agent = Agent(scripted.llm(), [add], context_sources=[Board()], context_cls=context_cls)
    session = await agent.create_session()
    for _ in range(3):
        scripted.add(call("add", a=1, b=2), call("add", a=2, b=3), "ok")
        await agent.ask("go", session=session)
    assert [told(each).count("Use tabs.") for each in scripted.requests] == [1] * 9
    assert_replays(agent, session)


@pytest.mark.parametrize("protective", [True, False])
async def test_a_projection_redacts_it_in_every_request(scripted, protective):
    class Scrub:
        name = "scrub"

        async def project(self, messages):
            return [
                each.model_copy(update={"content": each.text.replace("tabs", "***")}) for each in messages
            ]

    class Plugin:
        name = "scrub"

        @hookimpl
        def register_projections(self):
            return [Scrub()]

    Scrub.protective = protective
    agent = Agent(scripted.llm(), context_sources=[Board()], plugins=[Plugin()])
    session = await agent.create_session()
    for _ in range(3):
        scripted.add("ok")
        await agent.ask("go", session=session)
    assert [(told(each).count("Use ***"), "tabs" in told(each)) for each in scripted.requests] == [
        (1, False)
    ] * 3


async def test_an_agent_without_the_source_is_not_sent_its_text(scripted):
    scripted.add("a", "b")
    first = await Agent(scripted.llm(), context_sources=[Board()]).ask("one")
    await Agent(scripted.llm(), context_sources=[]).ask("two", session=first.session_id)
    assert "Use tabs." not in told(scripted.requests[1])


async def test_a_look_from_outside_a_run_shows_it_and_writes_nothing():
    context = Context(context_sources=[Board()])
    context.add(user("go"))
    assert "Use tabs." in (await context.assemble())[-1].text
    assert not context.session.history.records("context.told")


def test_a_session_from_before_sources_stayed_verifies_and_replays(scripted, workspace):
    """Two turns in two processes, with AGENTS.md, and a tree and a git status that change."""
    stored = Path(__file__).parents[1] / "plugins/replay/released/workspace-sources"
    assert verify_session(stored).problems == []
    assert assert_replays(Agent(scripted.llm(), workspace_root=workspace), stored).matched == 2
