"""A front end that works through a plan, and takes it up again after each death."""

import asyncio
import json
from pathlib import Path

from minimal_agent import Agent, ToolContext, tool
from minimal_agent.bus import AgentEnded, AgentSpawned, Delta, MessageAdded, ToolEnded, ToolStarted
from minimal_agent.live import QuestionOpened
from minimal_agent.session import past_runs
from minimal_agent_plugins.rewind.api import Rewinder


def note(kind, key, value=True):
    """What the world outside the session saw. Nothing rewinds it."""
    with Path("../world.jsonl").open("a") as file:
        file.write(json.dumps([kind, key, value]) + "\n")


def notes(kind):
    lines = map(json.loads, Path("../world.jsonl").read_text().splitlines())
    return [(key, value) for each, key, value in lines if each == kind]


def make_agent(llm, trigger, plugins):
    def effect(label):
        with trigger.within("tool"):
            note("effect", label)
            trigger.tick()
            Path(f"{label}.txt").write_text(label)
        return f"did {label}"

    @tool(read_only=True)
    async def look(seconds: float, ctx: ToolContext) -> str:
        with trigger.within("tool"):
            await asyncio.sleep(seconds)
        return "seen"

    @tool
    async def change(label: str) -> str:
        return effect(label)

    @tool(needs_permission=True)
    async def pay(label: str) -> str:
        return effect(label)

    return Agent(llm, [look, change, pay], plugins=plugins, workspace_root=Path.cwd(), max_turns=50)


async def work(llm, plan, trigger, plugins=("subagents", "rewind")):
    with trigger.within("opening"):
        agent = make_agent(llm, trigger, plugins)
        live = await agent.attach(dict(notes("session")).get("id"))
        note("session", "id", live.session_id)
    async with agent, live, asyncio.timeout(60), asyncio.TaskGroup() as group:
        answering, children = set(), set()

        async def answer(id, text):
            with trigger.within("approval"):
                if not await live.answer(id, text):
                    assert live.session.questions.answered(id), f"the question {id} was lost"
                note("answered", id)

        def start_answer(id, text):
            if id not in answering:
                answering.add(id)
                group.create_task(answer(id, text))

        def heard(event):
            if isinstance(event, Delta | MessageAdded):
                trigger.set("streaming", isinstance(event, Delta))
            elif isinstance(event, AgentSpawned | AgentEnded):
                children.symmetric_difference_update([event.agent_id])
                trigger.set("sub-agent", len(children))
            elif isinstance(event, ToolStarted | ToolEnded) and event.name == "run_script":
                trigger.set("script", isinstance(event, ToolStarted))
            elif isinstance(event, QuestionOpened):
                # `change` asks too, after a call of it that a kill left in doubt.
                id, text = event.question.id, "no" if '-no"' in event.question.text else "yes"
                note("asked again" if id in dict(notes("answered")) else "asked", id, text)
                start_answer(id, text)
            trigger.tick()

        live.session.context.events.listen(heard)
        for id, text in dict(notes("asked")).items():
            if id not in dict(notes("answered")):
                note("late answer", id)
                start_answer(id, text)
        for number, (kind, wait) in enumerate(plan):
            if number in dict(notes("step")):
                continue
            if wait or kind == "rewind":
                await live.idle()
            if kind == "rewind":
                await rewind(live, number, trigger)
            else:
                with trigger.within("posting"):
                    await live.post(f"<m{number} {kind}>", id=f"m{number}")
            note("step", number)
        await live.idle()


def files():
    return sorted(path.name for path in Path().glob("*.txt"))


async def rewind(live, number, trigger):
    history = live.session.history
    if number not in dict(notes("rewind")):
        # A run that took up another has no prompt, and starts within a turn.
        runs = [run for run in past_runs(history) if run.live and run.prompt]
        if not runs:
            return
        said = [message.text for message in history.messages(runs[-1].before)]
        # A file is named after the message that asked for it.
        kept = [name for name in files() if any(f"<{name[:2]} " in text for text in said)]
        note("rewind", number, [runs[-1].number, said, kept])
    run, said, kept = dict(notes("rewind"))[number]
    rewinder = Rewinder(live.agent.session_manager, live)
    plan = await rewinder.plan(to_run=run)
    with trigger.within("rewind"):
        await rewinder.apply(plan)
    for change in plan.changes:
        note("file rewound", change.path)
    assert [message.text for message in live.session.context.store] == said
    assert files() == kept, (files(), kept)
