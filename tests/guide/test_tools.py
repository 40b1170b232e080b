import os

import pytest
from pydantic import ValidationError

from minimal_agent import Agent, ToolContext, session_runs
from minimal_agent.llm import ImagePart, ImageUrl, ToolCall
from minimal_agent.testing import call
from minimal_agent.tools import ValidationErr, ValidationOk, dispatch
from minimal_agent.tools.builtin import (
    EditFile,
    Glob,
    GlobInput,
    Grep,
    ReadFile,
    RunShell,
    RunShellInput,
    WriteFile,
)
from tests.guide.support import Guarded, Weigh, WeighInput, converse
from tests.support import results

PICTURE = ImagePart(image_url=ImageUrl(url="data:image/png;base64,AAAA"))


def explode(*_):
    raise RuntimeError("jammed")


async def explode_later(*_):
    explode()


async def refuse(*_):
    return ValidationErr("too heavy")


def variant(base=Weigh, **methods):
    return type("Variant", (base,), {"name": "weigh", **methods})()


async def test_the_schemas_words_describe_the_tool(model):
    await converse(model, "ok", tools=[Weigh()])
    (function,) = [each["function"] for each in model.requests[0]["tools"]]
    assert function == Weigh().as_llm_tool().model_dump()
    assert function["description"] == "Weigh a parcel."
    assert function["parameters"]["properties"]["parcel"]["description"] == "The parcel's label"


@pytest.mark.parametrize(
    ("tool", "callback", "status", "start"),
    [
        (Weigh(), None, "ok", "3 kg"),
        (variant(validate=lambda self, args, ctx: None), None, "ok", "3 kg"),
        (variant(validate=lambda self, args, ctx: ValidationOk()), None, "ok", "3 kg"),
        (variant(validate=refuse), None, "validation_failed", "validation failed: too heavy"),
        (variant(validate=explode), None, "validation_failed", "validation failed: RuntimeError: jammed"),
        (
            variant(validate=explode_later),
            None,
            "validation_failed",
            "validation failed: RuntimeError: jammed",
        ),
        (variant(invoke=explode_later), None, "error", "tool error: RuntimeError: jammed"),
        (variant(input_schema=GlobInput), None, "invalid_args", "invalid arguments:"),
        (Guarded(), None, "unknown_tool", "tool error:"),
        (variant(Guarded), None, "denied", "permission denied:"),
        (variant(Guarded), lambda *_: False, "denied", "permission denied:"),
        (variant(Guarded), lambda *_: True, "ok", "3 kg"),
        (variant(Guarded), explode_later, "permission_error", "permission denied:"),
    ],
)
async def test_each_outcome_has_its_prefix_and_status_and_the_run_goes_on(
    model, tool, callback, status, start
):
    replies = call("weigh", parcel="box"), "ok"
    session = await converse(model, *replies, tools=[tool], run={"permission_callback": callback})
    (run,) = session_runs(session)
    assert results(model.requests[1])[0].startswith(start)
    assert (run.status, run.calls[0].tool_executions[0].status) == ("completed", status)


async def test_dispatch_works_under_a_bare_tool_context():
    asked = []

    async def allow(name, description):
        asked.append((name, description))
        return True

    tools = {"weigh": variant(Guarded, render_parts_for_assistant=lambda self, out: [PICTURE])}
    request = ToolCall(id="t1", name="weigh", arguments={"parcel": "ab"})
    message, parts = await dispatch(request, tools, ToolContext(permission_callback=allow))
    assert (message.role, message.tool_call_id, message.content, parts) == ("tool", "t1", "2 kg", [PICTURE])
    assert asked[:3] == [("weigh", "open ab")]
    assert (await Weigh().validate(WeighInput(parcel="a"), ToolContext())).ok
    assert not ValidationErr("no").ok


async def test_one_tool_keeps_each_sessions_state_apart(model):
    async def tally(self, args, ctx):
        marks = ctx.session.state_dir / "marks"
        marks.write_text((marks.read_text() if marks.exists() else "") + "|")
        return len(marks.read_text())

    agent = Agent(model.llm(), [variant(invoke=tally)])
    model.add(*[call("weigh", parcel="a"), "ok"] * 3)
    first = await agent.ask("one")
    await agent.ask("other")
    await agent.ask("two", session=first.session_id)
    assert [results(request)[-1] for request in model.requests[1::2]] == ["1 kg", "1 kg", "2 kg"]


async def test_the_built_in_tools_work_together_and_ask_before_changing_things(model, workspace):
    (workspace / "list.txt").write_text("Apples\npears\nplums\n")
    (workspace / "sub").mkdir()
    stamps, asked = {}, []
    tools = [
        kind(workspace_root=workspace, read_timestamps=stamps) for kind in (ReadFile, WriteFile, EditFile)
    ]
    tools += [kind(workspace_root=workspace) for kind in (Glob, Grep, RunShell)]
    edit = call("edit_file", file_path="list.txt", old_string="pears", new_string="figs")
    await converse(
        model,
        edit,
        call("read_file", file_path=str(workspace / "list.txt"), offset=1, limit=1),
        edit,
        call("write_file", file_path="new.txt", content="fresh"),
        call("grep", pattern="apples"),
        call("run_shell", command="cd sub && touch made"),
        call("run_shell", command="pwd"),
        "ok",
        tools=tools,
        workspace_root=workspace,
        run={"permission_callback": lambda name, _: asked.append(name) or True},
    )
    unread, read, _, _, found, _, where = results(model.requests[-1])
    assert unread.startswith("validation failed:")
    assert [fruit in read for fruit in ("Apples", "pears", "plums")] == [False, True, False]
    assert "list.txt" in found
    assert str(workspace / "sub") in where
    assert (workspace / "list.txt").read_text() == "Apples\nfigs\nplums\n"
    assert (workspace / "new.txt").read_text() == "fresh"
    assert asked[:3] == ["edit_file", "write_file", "run_shell"]


async def test_glob_lists_the_newest_hundred(workspace):
    for number in range(105):
        (path := workspace / f"{number}.log").touch()
        os.utime(path, (number + 1, number + 1))
    tool = Glob(workspace_root=workspace)
    text = tool.render_result_for_assistant(await tool.invoke(GlobInput(pattern="*.log"), ToolContext()))
    assert [line for line in text.splitlines() if line.endswith(".log")] == [
        f"{n}.log" for n in range(104, 4, -1)
    ]


def test_a_shell_timeout_is_at_most_ten_minutes():
    assert RunShellInput(command="true", timeout=600_000).timeout == 600_000
    with pytest.raises(ValidationError):
        RunShellInput(command="true", timeout=600_001)
