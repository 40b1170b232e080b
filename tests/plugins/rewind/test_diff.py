"""Moved files in a diff, and the diff on the command line."""

from tests.plugins.rewind.files import sh


async def test_a_file_that_was_only_moved_takes_one_line(work):
    sh("echo same > a; echo same > b; echo text > old; touch empty")
    rewinder = await work("mkdir d; mv b d/b; mv a z; mv old new; echo more >> new; rm empty; touch other")
    shown = await rewinder.diff()
    assert "`a` moved to `z`" in shown and "`b` moved to `d/b`" in shown and "same" not in shown
    assert "`old` deleted" in shown and "`new` added" in shown and "`empty` deleted" in shown
    assert await rewinder.diff(path="d") == await rewinder.diff(path="b") == "`b` moved to `d/b`"


async def test_sessions_changes_prints_plain_text(work, cli):
    sh("echo 1 > a_b.py")
    id = (await work("echo 2 > a_b.py", "echo KEY=hunter2 > .env")).session_id
    patch = "a_b.py changed, +1 -1\n@@ -1 +1 @@\n-1\n+2\n"
    assert cli("sessions", "changes", id, "a_b.py").stdout == patch
    assert cli("sessions", "changes", id, "--since-run", 2).stdout == ".env differs (may hold secrets)\n"
    assert "sessions changes" in " ".join(cli("sessions", "diff", "--help").stdout.split())
