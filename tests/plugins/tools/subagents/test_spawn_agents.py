import asyncio
import json

import pytest

from minimal_agent import Agent, find_agent_scope, run_summaries, session_runs, tool
from minimal_agent.audit import read_agent_meta, verify_session
from minimal_agent.testing import ModelServer, Raw, call
from minimal_agent.tools.builtin import RunShell, SpawnAgents
from tests.support import add, results


def by_task(**scripts):
    """Each conversation plays the script that is named by its first word."""

    def answer(request):
        task = next(m["content"] for m in request["messages"] if m["role"] == "user").split()[0]
        return scripts[task][sum(m["role"] == "assistant" for m in request["messages"])]

    return ModelServer(answer)


async def test_children_are_recorded_billed_and_fail_alone(workspace, cli):
    specs = [
        {"task": "sum"},
        {"task": "fail", "tools": []},
        {"task": "loop", "max_turns": 1, "tools": ["add", "x"]},
    ]
    summing = call("add", a=1, b=2)
    refusal = Raw(b'{"error": {"message": "no"}}', status=400)
    with by_task(
        lead=[call("spawn_agents", agents=specs), "ok"],
        sum=[summing, "three"],
        fail=[refusal],
        loop=[summing],
    ) as model:
        agent = Agent(model.llm(), [add], plugins=["subagents"], workspace_root=workspace)
        session = await agent.create_session()
        result = await agent.ask("lead", session=session)
    first, second, third = results(model.requests[-1])[0].split("\n\n")
    assert first == "[Sub-agent 1: sum]\nthree"
    assert second.startswith("[Sub-agent 2: fail]\nERROR: BadRequestError: ")
    assert "max_turns = 1" in third and "did not have these tools: x" in third
    assert all(b"spawn_agents" not in body for body in model.bodies[1:-1])
    assert result.usage.total_tokens == session.usage.total_tokens == 75
    spawning = session_runs(session)[0].calls[0]
    assert [each.status for each in spawning.spawned_agents] == ["completed", "error", "max_turns"]
    assert spawning.tool_executions[0].children == [each.agent_id for each in spawning.spawned_agents]
    child = find_agent_scope(session, spawning.spawned_agents[0].agent_id)
    assert read_agent_meta(child)["usage"]["total_tokens"] == 30
    assert json.loads(cli("sessions", "verify", session.session_id, "--json").stdout)["verified"] == 6
    assert "|   assistant: three" in cli("sessions", "show", session.session_id).stdout


@pytest.mark.parametrize("command", ["echo x > f", "echo $(touch f)"])
async def test_a_deny_all_callback_stops_children_too(workspace, command):
    asked, shell = [], RunShell(workspace)
    with by_task(
        lead=[call("spawn_agents", agents=[{"task": "child"}]), "ok"],
        child=[call("run_shell", command=command), "no"],
    ) as model:
        agent = Agent(model.llm(), [SpawnAgents(model.llm(), {shell.name: shell}, workspace)])
        await agent.ask("lead", permission_callback=lambda name, text: asked.append((name, text)))
    assert asked == [("run_shell", command)]
    assert not (workspace / "f").exists()


async def test_children_pass_the_parents_gates(site):
    site.install(
        "cap",
        """
        from minimal_agent import hookimpl
        from minimal_agent.llm import LimitReached

        class NoChildren:
            async def reserve(self, call):
                if call.agent_id:
                    raise LimitReached("Not for children.")

        @hookimpl
        def register_budget_gates():
            return [NoChildren]
    """,
    )
    with by_task(lead=[call("spawn_agents", agents=[{"task": "child"}]), "ok"]) as model:
        await Agent(model.llm(), plugins=["subagents", "cap"]).ask("lead")
    assert "Not for children." in results(model.requests[1])[0]


async def test_children_are_cancelled_with_their_parent():
    waiting = asyncio.Semaphore(0)

    @tool
    async def hang():
        waiting.release()
        await asyncio.Event().wait()

    with by_task(lead=[call("spawn_agents", agents=[{"task": "child"}] * 2)], child=[call("hang")]) as model:
        agent = Agent(model.llm(), [hang], plugins=["subagents"])
        session = await agent.create_session()
        task = asyncio.create_task(agent.ask("lead", session=session))
        await waiting.acquire()
        await waiting.acquire()
        task.cancel()
        await asyncio.wait([task])
    children = list((session.session_dir / "agents").iterdir())
    assert [(read_agent_meta(each)["status"], run_summaries(each)[0].status) for each in children] == [
        ("cancelled",) * 2
    ] * 2
    assert verify_session(session).problems == []
