import asyncio
import json
import re

import pytest

from minimal_agent import Agent, Context, tool
from minimal_agent.audit import verify_session
from minimal_agent.live import Host
from minimal_agent.testing import call
from minimal_agent.tools import ToolError
from minimal_agent_plugins.rewind.api import Rewinder
from tests.support import add, until


@pytest.fixture
def make(scripted, workspace):
    def agent(*tools, **more):
        return Agent(
            scripted.llm(), [add, *tools], workspace_root=workspace, **{"plugins": ["pipelines"]} | more
        )

    return agent


@pytest.fixture
def run(make, save, scripted):
    async def outcome(text, *tools, replies=(), given=None, **more):
        save("p", text)
        scripted.add(call("pipeline_p", input=given or {}), *replies, "Done.")
        await make(*tools, **more).ask("Go.")
        return scripted.requests[-1].messages[-1].text

    return outcome


class Marks:
    """A tool with a side effect, which waits on "slow" until it is released."""

    def __init__(self, **flags):
        self.seen, self.release = [], asyncio.Event()

        @tool(**flags)
        async def mark(what: str) -> str:
            """Note something."""
            self.seen.append(what)
            if what == "bad":
                raise ToolError("that is bad")
            if what == "slow":
                await self.release.wait()
            return what

        self.tool = mark


THREE = """steps:
- {tool: mark, args: {what: first}}
- {tool: mark, args: {what: slow}, on_error: retry 2}
- {tool: mark, args: {what: last}}
"""


async def test_there_is_no_tool_until_there_is_a_pipeline_and_a_reload_finds_it(make, save, scripted):
    scripted.add("a", "b", "c")
    async with await make(plugins=["pipelines", "reload"]).attach() as live:
        for text in (None, "steps: [{transform: 1}]", "steps: 3"):
            if text:
                save("p", text)
            await live.post("Go.")
            await live.idle()
    offered = [[each.name for each in request.tools] for request in scripted.requests]
    assert offered == [["add"], *[["add", "pipeline_p", "run_pipeline", "cancel_pipeline"]] * 2]


async def test_all_eight_kinds_pass_their_results_on(run, save):
    save("double", "steps: [{transform: input * 2}]")
    text = """
input: {properties: {numbers: {type: array}, start: {default: 100}}}
steps:
- for_each: input.numbers
  name: each
  steps: [{tool: add, args: {a: "{{ item }}", b: "{{ index }}"}, json: true}, {call: double}]
- {fold: result, initial: "{{ input.start }}", steps: [{transform: total + item}], name: sum}
- parallel:
    size:
    - match: sum > 100
      cases: {true: [{transform: "'big'"}]}
      default: [{transform: "'small'"}]
    verdict:
    - agent: Judge {{ each }}.
      schema: {type: object, required: [ok]}
- transform: {sum: "{{ sum }}", text: "{{ result.size }}, {{ result.verdict.ok }}", raw: "{{ input.raw }}"}
"""
    replies = ['{"no": 1}', lambda request: json.dumps({"ok": "Judge [2, 6]." in str(request.messages)})]
    got = await run(text, replies=replies, given={"numbers": [1, 2], "raw": "{{ 7 * 7 }}"})
    assert json.loads(got) == {"sum": 108, "text": "big, True", "raw": "{{ 7 * 7 }}"}


async def test_for_each_keeps_the_order_and_runs_eight_at_a_time(run):
    now, most, full = set(), [], asyncio.Event()

    @tool(read_only=True)
    async def wait(n: int) -> int:
        """Wait."""
        now.add(n)
        most.append(len(now))
        if len(now) == 8:
            full.set()
        await full.wait()
        await asyncio.sleep((20 - n) / 200)
        now.remove(n)
        return n

    got = await run(
        "steps: [{for_each: range(20), steps: [{tool: wait, args: {n: '{{ item }}'}, json: true}]}]", wait
    )
    assert (json.loads(got), max(most)) == (list(range(20)), 8)


@pytest.mark.parametrize(("policy", "seen"), [("abort", 1), ("retry 2", 3), ("continue", 2)])
async def test_on_error_decides_what_follows_a_failure(run, policy, seen):
    marks = Marks()
    text = f"steps:\n- {{tool: mark, args: {{what: bad}}, on_error: {policy}}}\n"
    got = await run(text + "- {tool: mark, args: {what: '{{ result.error }}'}}", marks.tool)
    assert len(marks.seen) == seen
    assert got.endswith(f"{'' if policy == 'continue' else 'p.yaml: steps.1: '}tool error: that is bad")


@pytest.mark.parametrize(
    "last", ["{tool: mrak}", "{tool: mark}", "{tool: mark, args: {what: a, b: c}}", "{agent: a, as: nobody}"]
)
async def test_a_mistake_in_the_last_step_stops_the_first(run, last):
    marks = Marks()
    assert "p.yaml: steps.2: " in await run(f"steps: [{{tool: mark, args: {{what: a}}}}, {last}]", marks.tool)
    assert marks.seen == []


async def test_a_step_needs_the_permission_that_the_model_would(run, workspace):
    text = "steps: [{tool: write_file, args: {file_path: a.txt, content: x}}]"
    assert "needs permission" in await run(text, plugins=["pipelines", "files"])
    assert not (workspace / "a.txt").exists()
    await run(text, plugins=["pipelines", "files"], config={"permissions": {"mode": "auto"}})
    assert (workspace / "a.txt").read_text() == "x"


async def test_a_named_agent_keeps_its_prompt_and_its_narrower_rights(run, model, workspace, monkeypatch):
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    (workspace / "minimal_agent.toml").write_text(
        '[agents.critic]\nprompt = "Find fault."\npermissions.mode = "read-only"'
    )
    model.add("Poor.")
    assert await run("steps: [{agent: Look., as: critic}]", plugins=["pipelines", "files"]) == "Poor."
    offered = [each["function"]["name"] for each in model.requests[0]["tools"]]
    assert "read_file" in offered and "write_file" not in offered
    assert "Find fault." in model.requests[0]["messages"][0]["content"]


async def test_an_inline_pipeline_runs_but_cannot_change_identity(make, save, scripted):
    save("p", "steps: [{transform: 6}]")
    texts = ["steps: [{call: p}, {transform: result * 7}]", "steps: [{parallel: {a: [{agent: a, as: b}]}}]"]
    scripted.add(*(call("run_pipeline", yaml=text) for text in texts), "Done.")
    await make().ask("Go.")
    assert scripted.requests[1].messages[-1].text == "42"
    assert "cannot change identity" in scripted.requests[2].messages[-1].text


async def test_agent_steps_are_billed_and_verifiable(make, save, scripted):
    save("p", "steps: [{for_each: [1, 2], steps: [{agent: Hi.}]}]")
    scripted.add(call("pipeline_p"), "a", "a", "Done.")
    agent = make()
    session = await agent.create_session()
    assert (await agent.ask("Go.", session=session)).usage.total_tokens == 60
    assert verify_session(session.scope.directory).ok


async def test_what_the_context_redacts_reaches_no_file(run, workspace):
    class Redacting(Context):
        def add(self, message):
            super().add(message.model_copy(update={"content": message.text.replace("987654", "hidden")}))

    assert await run("steps: [{tool: add, args: {a: 987650, b: 4}}]", context_cls=Redacting) == "hidden"
    assert not [path for path in workspace.rglob("*") if path.is_file() and b"987654" in path.read_bytes()]


async def test_too_many_steps_are_refused_at_once(run):
    assert "10,000 steps" in await run("steps: [{for_each: range(20000), steps: [{transform: 1}]}]")


async def test_cancelling_the_turn_starts_no_further_step(make, save, scripted):
    marks = Marks()
    save("p", THREE)
    scripted.add(call("pipeline_p"))
    async with await make(marks.tool).attach() as live:
        await live.post("Go.")
        await until(lambda: "slow" in marks.seen)
        await live.cancel()
        marks.release.set()
        assert (await live.idle()).status == "cancelled"
    assert marks.seen == ["first", "slow"]


@pytest.mark.parametrize("cancel", [False, True])
async def test_in_the_background_it_outlives_its_turn(make, save, scripted, cancel):
    def stop(request):
        return call("cancel_pipeline", id=re.search(r"p-\w{8}", str(request.messages))[0])

    marks = Marks()
    save("p", THREE)
    scripted.add(call("pipeline_p", background=True), "Started.", *[stop] * cancel, "Noted.")
    async with await make(marks.tool).attach() as live:
        await live.post("Go.")
        await live.wait()
        await until(lambda: "slow" in marks.seen)
        if cancel:
            await live.post("Stop it.")
            await live.wait()
        marks.release.set()
        await live.idle()
        assert not live.awaited
    assert scripted.requests[-1].messages[-1].text.endswith("Cancelled." if cancel else "finished:\nlast")
    assert ("last" in marks.seen) != cancel


@pytest.mark.parametrize(("background", "idempotent"), [(False, False), (False, True), (True, False)])
async def test_a_restart_repeats_only_what_is_safe(make, save, scripted, background, idempotent):
    marks = Marks(idempotent=idempotent)
    save("p", THREE)
    scripted.add(call("pipeline_p", background=background), *["Started."] * background, "Done.")
    async with Host({"default": make(marks.tool)}) as host:
        await (await host.create()).post("Go.")
        await until(lambda: "slow" in marks.seen and len(scripted.requests) > background)
    save("p", "steps: [{transform: 1}]")
    marks.release.set()
    async with Host({"default": make(marks.tool)}) as host:
        await host.sessions[0].idle()
    assert marks.seen == ["first", "slow", *["slow", "last"] * idempotent]
    assert ("outcome unknown" in scripted.requests[-1].messages[-1].text) != idempotent


def test_the_command_prints_the_result_and_gives_the_usual_statuses(cli, save, model):
    save("p", "input: {required: [n]}\nsteps: [{transform: 6 // input.n}, {agent: 'Say {{ result }}.'}]")
    model.add(lambda request: request["messages"][-1]["content"])
    done = cli("pipeline", "run", "p", "--input", '{"n": 2}')
    assert (done.returncode, done.stdout) == (0, "Say 3.\n"), done.stderr
    done = cli("pipeline", "run", "p", "--input", '{"n": 0}')
    assert done.returncode == 1 and "p.yaml: steps.1: " in done.stderr
    assert cli("pipeline", "run", "p").returncode == 2
    assert json.loads(cli("pipeline", "list", "--json").stdout)[0]["name"] == "p"
    save("q", "steps: [{call: q}]")
    assert cli("pipeline", "check").returncode == 2


def test_a_cap_stops_the_command_whatever_on_error_says(cli, save, workspace):
    (workspace / "minimal_agent.toml").write_text("[budget]\nrun_tokens = 1")
    save("p", "steps: [{agent: Hi., on_error: continue}]")
    done = cli("pipeline", "run", "p")
    assert done.returncode == 3 and "run_tokens" in done.stderr


@pytest.mark.parametrize("step", ["transform: 1", "call: missing"])
async def test_an_install_is_refused_if_it_calls_nothing(make, scripted, workspace, step):
    scripted.add(call("install", kind="pipeline", name="p", content=f"steps: [{{{step}}}]"), "Done.")
    agent = make(plugins=["pipelines", "install"], config={"install": {"enabled": True}})
    await agent.ask("Go.", permission_callback=lambda *_: True)
    assert (workspace / ".minimal_agent/pipelines/p.yaml").exists() == (step == "transform: 1")


async def test_a_hook_that_its_own_pipeline_sets_off_comes_to_an_end(make, save, scripted, monkeypatch):
    monkeypatch.setattr("minimal_agent_plugins.pipelines.launch.MAX_BY_HOOKS", 3)
    marks = Marks()
    save("p", "steps: [{tool: mark, args: {what: '{{ input.event }}'}}]")
    scripted.add(call("mark", what="first"), *["Noted."] * 4)
    rules = [{"on": "after_tool", "pipeline": "p"}]
    agent = make(marks.tool, plugins=["pipelines", "hooks"], config={"hooks": {"rules": rules}})
    async with await agent.attach() as live:
        await live.post("Go.")
        await live.idle()
    assert marks.seen == ["first", *["after_tool"] * 3]


@pytest.mark.parametrize("on", ["turn_start", "turn_end"])
async def test_what_it_changes_in_the_background_can_be_rewound(make, save, scripted, workspace, on):
    @tool
    def spoil() -> str:
        """Change the file."""
        (workspace / "a.txt").write_text("after")
        return "ok"

    (workspace / "a.txt").write_text("before")
    save("p", "steps: [{tool: spoil}]")
    rule = {"on": on, "match": {"origin": "user"}, "pipeline": "p"}
    scripted.add("Hello.", "Noted.")
    agent = make(spoil, plugins=["pipelines", "hooks", "rewind"], config={"hooks": {"rules": [rule]}})
    async with await agent.attach() as live:
        await live.post("Go.")
        await live.idle()
    assert (workspace / "a.txt").read_text() == "after"
    rewinder = Rewinder(agent.session_manager, live.session_id)
    await rewinder.apply(await rewinder.plan(to_run=1))
    assert (workspace / "a.txt").read_text() == "before"
