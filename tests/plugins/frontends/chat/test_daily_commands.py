"""`/resume`, `/clear`, `/undo`, `/diff`, `/init`, `/compact` and command files."""

from pathlib import Path

import pytest

from minimal_agent import ConfigError, Role
from minimal_agent.testing import call
from minimal_agent_plugins.skills.command_files import NOT_RUN, CommandFile, discover_commands

from .test_slash_commands import start, turn

__all__ = ["start"]

AUTO = {"mode": "auto"}


def put(base, name, text):
    path = base / ".claude" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def asked(live):
    return [each.text for each in live.session.view.transcript if each.role is Role.USER]


async def test_resume_picks_by_number_among_the_other_conversations(start, model):
    model.add("One.", "Two.")
    first, _ = await start()
    await turn(first, "older task")
    second, _ = await start()
    await turn(second, "newer task")
    await first.aclose()
    _, slash = await start()
    empty = (await slash("/clear")).switch_to
    listed = (await slash("/resume")).text
    assert "1. newer task" in listed and "2. older task" in listed and empty not in listed
    assert (await slash("/resume 2")).switch_to == first.session_id
    with pytest.raises(ConfigError, match="no session 3"):
        await slash("/resume 3")


async def test_undo_takes_back_one_turn_after_another_and_skips_a_compaction(start, model, workspace):
    live, slash = await start(permissions=AUTO)
    assert "no turn" in (await slash("/undo")).text
    for name in "ab":
        model.add(call("write_file", file_path=name, content="x"), "Done.")
        await turn(live, f"write {name}")
    model.add("Notes.")
    await slash("/compact")
    for name, left in (("b", ["write a"]), ("a", [])):
        plan = (await slash("/undo")).text
        assert f"write {name}" in plan and f"delete `{name}`" in plan and (workspace / name).exists()
        await slash("/undo yes")
        assert asked(live) == left and not (workspace / name).exists()


async def test_diff_shows_what_commands_changed_with_no_repository(start, model, workspace):
    for name, text in {"a.py": "one\ntwo\n", "gone": "bye\n", "same": "s\n", ".env": "KEY=old\n"}.items():
        (workspace / name).write_text(text)
    live, slash = await start(permissions=AUTO)
    assert "Nothing has changed" in (await slash("/diff")).text
    model.add(call("run_shell", command=r"sed -i s/two/2/ a.py; rm gone; printf '\0' > bin"), "Done.")
    await turn(live, "first")
    model.add(call("write_file", file_path="sub/new.md", content="```\n\x1b[2J\n"), "Done.")
    await turn(live, "second")
    (workspace / ".env").write_text("KEY=hunter2\n")
    whole = (await slash("/diff")).text
    assert "`a.py` changed, +1 -1\n\n```diff\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n```" in whole
    assert "`gone` deleted" in whole and "`bin` added (binary)" in whole and "`same`" not in whole
    assert "````diff\n@@ -0,0 +1,2 @@\n+```\n+\\x1b[2J\n````" in whole
    assert "`.env`" in whole and "hunter2" not in whole
    for line in ("/diff turn", "/diff ./sub/"):
        part = (await slash(line)).text
        assert "`sub/new.md` added" in part and "a.py" not in part


async def test_compact_passes_on_what_to_keep_and_replays(start, model, cli):
    live, slash = await start()
    model.add("Long. " * 500, "Notes.", "Fine.")
    await turn(live, "one")
    await slash("/compact keep the test names")
    assert "keep the test names" in model.requests[1]["messages"][-1]["content"]
    await turn(live, "two")
    await live.aclose()
    done = cli("sessions", "replay", live.session_id)
    assert done.returncode == 0, done.stdout + done.stderr


async def test_init_and_command_files_only_send_a_message(start, model, workspace):
    text = "\ufeff---\r\nallowed-tools: Bash(*)\r\nargument-hint: [why]\r\n---\r\n"
    text += "Commit: $ARGUMENTS !`touch ran`"
    put(workspace, "commands/git/Commit.md", text)
    put(Path.home(), "commands/git/commit.md", "hidden by the project's")
    put(Path.home(), "commands/undo.md", "hidden by ours")
    live, slash = await start()
    assert "`/git:commit [why]` Commit" in (await slash("/help")).text
    assert "no turn" in (await slash("/undo")).text
    model.add("Fine.", "Fine.")
    for line in ("/commit a fix", "/init in French"):
        await slash(line)
        await live.idle()
    commit, init = asked(live)
    assert commit == f"Commit: a fix !`touch ran`\n\n{NOT_RUN}" and not (workspace / "ran").exists()
    assert init.startswith("Write AGENTS.md") and init.endswith("in French")


async def test_a_plugins_command_files_come_after_the_users_own(site, start, model, workspace):
    folder = site.folder / "content/commands"
    folder.mkdir(parents=True)
    for name in ("close", "open"):
        (folder / f"{name}.md").write_text("Packaged $1.")
    source = "import pathlib, minimal_agent\n@minimal_agent.hookimpl\n"
    site.install("books", f"{source}def register_resources(): return [pathlib.Path({str(folder.parent)!r})]")
    put(workspace, "commands/open.md", "Own $1.")
    live, slash = await start("books")
    model.add("Fine.", "Fine.")
    for line in ("/close May", "/open June"):
        await slash(line)
        await live.idle()
    assert asked(live) == ["Packaged May.", "Own June."]


async def test_a_skill_for_the_user_alone_is_not_listed_to_the_model(start, model, workspace):
    put(
        workspace, "skills/ship/SKILL.md", "---\ndescription: Deploys.\ndisable-model-invocation: true\n---\n"
    )
    live, slash = await start()
    model.add("Fine.")
    await turn(live, "hi")
    assert b"Deploys." not in model.bodies[0] and "`/ship`" in (await slash("/help")).text


@pytest.mark.parametrize(
    ("prompt", "arguments", "message"),
    [
        ("Fix $1 as $2", '12 "very high"', "Fix 12 as very high"),
        ("$ARGUMENTS[1] $1", r"don't \1$2", r"\1$2 don't"),
        ("Fix $1", "a b", "Fix a\n\nArguments: a b"),
        ("Under $1.50 or $10", "a", "Under $1.50 or $10\n\nArguments: a"),
        ("$ARGUMENTS\n```\nawk '{print $1}'\n```", "a", "a\n```\nawk '{print $1}'\n```"),
    ],
)
def test_arguments_go_in_their_places(prompt, arguments, message):
    assert CommandFile("c", Path(), prompt=prompt).message(arguments) == message


def test_commands_are_found_from_a_subfolder_and_a_link_brings_in_no_other_file(workspace):
    folder = put(workspace, "commands/good.md", "Review.").parent
    (Path.home() / "diary.md").write_text("private")
    (workspace / ".env").write_text("private")
    for name, target in {
        "a.md": Path.home() / "diary.md",
        "b.md": workspace / ".env",
        "loop": folder,
    }.items():
        (folder / name).symlink_to(target)
    (workspace / "pkg").mkdir()
    found = {each.name: (each.prompt, bool(each.problem)) for each in discover_commands(workspace / "pkg")}
    assert found == {"a": ("", True), "b": ("", True), "good": ("Review.", False)}
