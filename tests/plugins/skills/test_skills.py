import os
from pathlib import Path

import pytest

from minimal_agent import Agent
from minimal_agent.testing import call
from minimal_agent.tools.builtin import ReadFile, WriteFile
from minimal_agent_plugins.skills.api import discover_skills
from tests.support import results

CLEAN = "---\nname: tidy\ndescription: Use when: x is messy\n---\nSweep up.\n"


def put(root, text=CLEAN, name="tidy", under=".minimal_agent"):
    path = Path(root) / under / "skills" / name / "SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(" ", "\xa0"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n--- \nname: tidy\ndescription: >-\n  Use when: x\n  is messy\n---\n",
        "---\nname: tidy\ndescription: Use when: x\n  is messy\n---",
        '---\nmetadata:\n  name: other\nName: "Tidy"\nDescription: "Use when: x is '
        'messy"\nlicense:\n---\n---\n',
        "---\nname: tidy\ndescription: Use when: x is messy\nmetadata:\n  name: other\n---\n",
    ],
)
def test_a_file_as_people_write_it_gives_the_same_skill(workspace, text):
    put(workspace, text)
    assert [(each.name, each.description) for each in discover_skills(workspace).active] == [
        ("tidy", "Use when: x is messy")
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("no frontmatter", "does not start with frontmatter"),
        ("---\nname: bad\n---\n", "no description"),
        ("---\n- [\n---\n", "not valid YAML"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "x" * 300_000, "256 KiB"),
        (None, "not a regular file"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_skill_is_skipped_with_its_path_and_cause(workspace, model, caplog, text, cause):
    put(workspace)
    bad = put(workspace, text or "", "bad")
    if text is None:
        bad.unlink()
        os.mkfifo(bad)
    [tool] = Agent(model.llm(), workspace_root=workspace).tools
    assert list(tool.skills) == ["tidy"]
    assert str(bad) in caplog.text and cause in caplog.text


def test_a_skill_that_bends_the_format_loads_with_a_note_in_doctor(workspace, cli, caplog, model):
    put(workspace, "---\nname: other\ndescription: d\n---\n", "a", ".claude")
    put(workspace, "---\nname: My Skill\ndescription: d\n---\n", "b", ".claude")
    put(workspace, "---\ndescription: d\n---\n", "c", ".claude")
    for under in (".claude", ".agents"):  # a copy for each program is no conflict
        put(Path.home(), f"---\nname: d\ndescription: {'d' * 1025}\n---\n", "d", under)
    [tool] = Agent(model.llm(), workspace_root=workspace).tools
    assert list(tool.skills) == ["b", "c", "d", "other"] and not caplog.text
    assert len(tool.skills["d"].description) == 1024
    done = cli("doctor")
    for note in ("differs from its folder", "single hyphens", "has no name", "over 1024"):
        assert note in done.stdout
    assert done.returncode == 0


def test_the_nearest_skill_shadows_the_others_whatever_their_case(workspace, model, caplog):
    inner = workspace / "a" / "b"
    inner.mkdir(parents=True)
    winner = put(workspace / "a", under=".agents")
    hidden = [put(workspace), put(Path.home(), CLEAN.replace("tidy", "TIDY"), "Tidy")]
    found = discover_skills(inner)
    assert [each.path for each in found.active] == [winner]
    assert [(loser.path, by.path) for loser, by in found.shadowed] == [(path, winner) for path in hidden]
    Agent(model.llm(), workspace_root=inner)
    assert caplog.text.count("is shadowed by") == 2


async def test_a_users_skill_loads_and_its_files_can_be_read_but_not_written(workspace, model):
    folder = put(Path.home(), under=".agents").parent
    (folder / "notes.md").write_text("use a broom")
    (folder.parent / "private.txt").write_text("not this")
    agent = Agent(model.llm(), [ReadFile(), WriteFile()], workspace_root=workspace)
    model.add(call("skill", skill="Tidy", args="the desk"), call("skill", skill="nope"), "ok")
    first = await agent.ask("go")
    assert "- tidy: Use when: x is messy" in model.requests[0]["messages"][0]["content"]
    assert b"Sweep up" not in model.bodies[0]
    model.add(
        call("read_file", file_path=str(folder / "notes.md")),
        call("read_file", file_path=str(folder / "../private.txt")),
        call("write_file", file_path=str(folder / "new.md"), content="x"),
        "ok",
    )
    await agent.ask("resumed", session=first.session_id, permission_callback=lambda *_: True)
    loaded, unknown, own, other, written = results(model.requests[-1])
    assert "Sweep up." in loaded and "the desk" in loaded and "Available: tidy" in unknown
    assert "use a broom" in own and "refused" in other and "refused" in written


def test_there_is_no_tool_without_a_skill_or_when_they_are_off(workspace, model):
    assert Agent(model.llm(), workspace_root=workspace).tools == []
    put(workspace)
    assert Agent(model.llm(), workspace_root=workspace, enable_skills=False).tools == []
