import asyncio

import pytest
from hypothesis import assume, given, settings, strategies as st

from minimal_agent_plugins.tools.files.changes import edited
from minimal_agent_plugins.tools.files.preview import diff
from tests.plugins.environment.support import Tools, names


async def test_a_new_file_gets_its_folders_the_usual_mode_and_exact_bytes(tools):
    assert await tools.write("a/b/c.txt", "é\r\nx") == "Created a/b/c.txt (5 bytes)."
    file = tools.root / "a/b/c.txt"
    assert file.read_bytes() == "é\r\nx".encode()
    assert file.stat().st_mode == tools.put("usual").stat().st_mode
    assert names(file.parent) == ["c.txt"]
    assert (await tools.edit("a/b/c.txt", "x", "y")).startswith("Updated")


async def test_overwriting_keeps_the_bom_line_ends_mode_and_link(tools):
    file = tools.put("f", b"\xef\xbb\xbfa\r\n")
    file.chmod(0o751)
    (tools.root / "link").symlink_to("f")
    await tools.read("f")
    await tools.write("link", "b\nc\n")
    assert file.read_bytes() == b"\xef\xbb\xbfb\r\nc\r\n"
    assert file.stat().st_mode & 0o777 == 0o751
    assert (tools.root / "link").is_symlink()


async def test_a_reader_of_the_old_file_never_sees_a_partial_write(tools):
    file = tools.put("f", "old")
    await tools.read("f")
    with file.open() as reader:
        await tools.write("f", "new")
        assert (reader.read(), file.read_text()) == ("old", "new")


async def test_a_read_only_file_is_left_alone_with_no_litter(tools):
    file = tools.put("f", "old")
    file.chmod(0o444)
    await tools.read("f")
    assert "read-only" in await tools.write("f", "new")
    assert (file.read_text(), names(tools.root)) == ("old", ["f"])


@pytest.mark.parametrize(
    ("content", "old", "new", "answer"),
    [
        (b"a\nb\na\n", "a", "c", "matches 2 times, first on lines 1 and 3"),
        (b"aaa", "aa", "c", "matches 2 times"),
        (b"a", "1\ta", "c", "not found"),
        (b"a", "", "c", "empty"),
        (b"a", "a", "a", "the same"),
        (b"caf\xe9", "caf\\xe9", "c", "not UTF-8"),
        (b"caf\xe9 a", " a", " é", "not UTF-8"),
        (b"a\0", "a", "b", "binary"),
    ],
)
async def test_a_bad_edit_is_refused_before_anyone_is_asked(tools, content, old, new, answer):
    file = tools.put("f", content)
    await tools.read("f")
    assert answer in await tools.edit("f", old, new)
    assert (file.read_bytes(), tools.asked) == (content, [])


async def test_an_argument_that_would_have_no_effect_is_refused(tools):
    answer = await tools("write_file", file_path="f", content="x", append=True)
    assert answer.startswith("invalid arguments:")
    assert "append" in answer


async def test_the_person_is_shown_the_diff(tools):
    tools.put("f", "".join(f"{n}\n" for n in range(1, 31)))
    await tools.read("f")
    await tools.edit("f", "20", "twenty")
    await tools.write("g", "new\n")
    await tools.write("g", "newer\n")
    assert tools.asked == [
        "Edit f\n@@ -17,7 +17,7 @@\n 17\n 18\n 19\n-20\n+twenty\n 21\n 22\n 23",
        "Create g\n@@ -0,0 +1 @@\n+new",
        "Overwrite g\n@@ -1 +1 @@\n-new\n+newer",
    ]


def test_a_long_diff_says_what_it_leaves_out():
    assert diff("a\n" * 5000, "b\n" * 3000).endswith("[4,500 old and 2,500 new lines not shown]")


@pytest.mark.parametrize("exists", [True, False])
async def test_a_change_made_while_the_person_decides_is_not_lost(tools, exists):
    if exists:
        tools.put("f", "old")
        await tools.read("f")
    tools.ctx.permission_callback = lambda *_: bool(tools.put("f", "theirs"))
    assert "Read it" in await tools.write("f", "ours")
    assert (tools.root / "f").read_text() == "theirs"


async def test_of_sessions_that_edit_at_once_each_lands_or_is_told(tools):
    file = tools.put("f", "0 1 2 3 4 5")
    sessions = [Tools(tools.root) for _ in range(6)]
    for session in sessions:
        await session.read("f")
    answers = await asyncio.gather(*(each.edit("f", str(n), "x") for n, each in enumerate(sessions)))
    assert [answer.startswith("Updated") for answer in answers] == [
        word == "x" for word in file.read_text().split()
    ]
    assert any(answer.startswith("Updated") for answer in answers)
    assert all(answer.startswith("Updated") or "changed" in answer for answer in answers)


TEXT = st.lists(st.sampled_from(["a", "b", "é", "\n", "\r\n"]), max_size=8).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(TEXT, TEXT, TEXT, TEXT)
def test_an_edit_changes_only_its_match(before, old, new, after):
    old = f"<{old}>"
    typed = old.replace("\r", "")
    assume(typed != new.replace("\r", ""))
    result = edited((before + old + after).encode(), typed, new)[0].decode()
    assert result.startswith(before)
    assert result.endswith(after)
    assert result.replace("\r\n", "\n") == (before + new + after).replace("\r\n", "\n")
