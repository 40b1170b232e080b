"""What a user's program does for each feature. What blocks is called in a thread, as the manual says."""

from asyncio import to_thread

from minimal_agent import Agent, AskResult, Guardrail, SessionManager, tool
from minimal_agent.audit import run_summaries, verify_session
from minimal_agent.evals import evaluate
from minimal_agent_plugins.replay.api import replay
from minimal_agent_plugins.replay.export.api import export_session
from minimal_agent_plugins.rewind.api import Rewinder


async def ask(task, session=None):
    agent = await to_thread(Agent.from_config)
    try:
        async for event in agent.stream(task, session=session and await agent.resume_session(session)):
            if isinstance(event, AskResult):
                return event.text
    finally:
        await agent.aclose()


async def ask_typed(task):
    agent = await to_thread(Agent.from_config)
    return (await agent.ask(task, output=list[dict[str, int]])).output


async def approve_each(task):
    agent = await to_thread(Agent.from_config)
    result = await agent.ask(task, defer=True)
    while result.status == "waiting":
        result = await agent.answer(result.session_id, result.questions[0].id, "yes")
    return result.text


class Polite(Guardrail):
    def check_output(self, text):
        assert "rude" not in text


@tool(read_only=True)
def stock(part: int) -> int:
    """Count a part."""
    return part * 2


async def hand_over(task):
    agents = [Agent("localhost:scripted", [stock], name=name, max_turns=10_000) for name in ("a", "b")]
    for agent, other in zip(agents, reversed(agents), strict=True):
        agent.handoffs.append(other)
    return (await agents[0].ask(task)).text


async def ask_guarded(task):
    return (
        await Agent("localhost:scripted", [stock], middleware=[Polite()], max_turns=10_000).ask(task)
    ).text


async def run_eval(path):
    return f"passed {(await evaluate(path)).passed}"


async def list_sessions():
    return [each.session_id for each in await to_thread(SessionManager().list_sessions)]


async def show(folder):
    return [each.status for each in await to_thread(run_summaries, folder)]


async def verify(folder):
    return f'"ok": {(await to_thread(verify_session, folder)).ok}'.lower()


async def replay_it(folder):
    return f'"ok": {(await replay(await to_thread(Agent.from_config), folder)).ok}'.lower()


async def export(folder):
    return (await to_thread(export_session, folder, "markdown")).text


async def fork(session_id):
    return await Rewinder(SessionManager(), session_id).fork()


async def rewind(session_id):
    rewinder = Rewinder(SessionManager(), session_id)
    await rewinder.apply(plan := await rewinder.plan(to_run=1))
    return plan.changes
