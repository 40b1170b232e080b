"""The container of a session's parts."""

import subprocess
import sys

from dependency_injector.providers import Object

from minimal_agent import Agent, Context
from minimal_agent._engine.session.parts import PARTS
from minimal_agent._plugins.per_session import PerSession
from minimal_agent.agent import NullScope
from minimal_agent.session import Blobs, Inbox, Tasks
from minimal_agent.tools import Catalog


class OtherBlobs(Blobs):
    pass


async def test_each_session_has_its_own_parts_and_shares_some_with_its_sub_agents():
    one, other = Context().session, Context().session
    assert await one.provide(Inbox) is await one.provide(Inbox) is not await other.provide(Inbox)
    with one.spawn(spawned_by="test", task="Help.") as child:
        assert await child.view.provide(Inbox) is not await one.provide(Inbox)
        assert await child.view.provide(Tasks) is await one.provide(Tasks)


async def test_an_override_reaches_the_sessions_made_within_it():
    blobs = Blobs(None)
    with PARTS.blobs.override(Object(blobs)):
        assert await Context().session.provide(Blobs) is blobs
    assert await Context().session.provide(Blobs) is not blobs


async def test_an_override_of_a_copy_reaches_only_its_own_scope():
    parts = PARTS.copy()
    parts.blobs.override(PerSession(OtherBlobs, parts.writer))
    scope = NullScope(parts=parts)
    assert type(scope.blobs) is OtherBlobs and await scope.view.provide(Blobs) is scope.blobs
    assert type(NullScope().blobs) is Blobs


async def test_another_agent_gets_a_new_catalog_and_the_same_inbox(scripted):
    context, seen = Context(), []
    for _ in range(2):
        Agent(scripted.llm()).prepare(context)
        seen.append((await context.session.provide(Catalog), await context.session.provide(Inbox)))
    assert seen[0][0] is not seen[1][0] and seen[0][1] is seen[1][1]


def test_a_session_does_not_import_the_librarys_containers():
    """They import FastAPI wherever it is installed."""
    code = "import sys, minimal_agent; minimal_agent.Context(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "dependency_injector.providers" in modules and "dependency_injector.containers" not in modules
