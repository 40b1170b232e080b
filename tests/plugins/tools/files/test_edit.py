import pytest
from hypothesis import given, settings, strategies as st

from minimal_agent.testing import call
from minimal_agent_plugins.tools.files.changes import edited
from tests.plugins.environment.support import Chat


def change(old, new, **more):
    return {"old_string": old, "new_string": new, **more}


async def test_several_edits_have_one_approval_and_one_diff_however_far_apart(tools):
    file = tools.put("f", "".join(f"line {n}.\n" for n in range(1, 5001)))
    await tools.read("f")
    edits = [change("line 2.", "two\nmore"), change("line 4900.", "late"), change("two", "2")]
    answer = await tools("edit_file", file_path="f", edits=edits)
    hunks = (
        "@@ -1,5 +1,6 @@\n line 1.\n-line 2.\n+2\n+more\n line 3.\n line 4.\n line 5.\n"
        "@@ -4897,7 +4898,7 @@\n line 4897.\n line 4898.\n line 4899.\n-line 4900.\n+late\n"
        " line 4901.\n line 4902.\n line 4903."
    )
    assert tools.asked == [f"Edit f\n{hunks}"]
    assert answer == f"Updated f ({file.stat().st_size:,} bytes).\n{hunks}"


async def test_if_one_edit_fails_none_is_made(tools):
    file = tools.put("f", "a b")
    await tools.read("f")
    answer = await tools("edit_file", file_path="f", edits=[change("a", "x"), change("c", "y")])
    assert "Edit 2 of 2: old_string was not found" in answer
    for arguments in ({}, {"old_string": "a"}, {"edits": [change("a", "x")], **change("b", "y")}):
        assert (await tools("edit_file", file_path="f", **arguments)).startswith("invalid arguments")
    assert (file.read_text(), tools.asked) == ("a b", [])


async def test_replace_all_counts_and_keeps_each_line_end(tools):
    file = tools.put("f", b"a\r\nb a\na\r\n")
    await tools.read("f")
    answer = await tools("edit_file", file_path="f", **change("a", "x\ny", replace_all=True))
    assert "Replaced 3 matches." in answer
    assert file.read_bytes() == b"x\r\ny\r\nb x\ny\nx\r\ny\r\n"


TEXT = st.lists(st.sampled_from(["a", "b", "\n"]), max_size=12).map("".join)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(TEXT, TEXT, TEXT)
def test_replace_all_does_in_a_crlf_file_what_replace_does(text, old, new):
    old, new = f"a{old[:2]}", f"c{new}"
    text = f"{text}{old}{text}\n"
    result, _ = edited(text.replace("\n", "\r\n").encode(), old, new, True)
    assert result.decode() == text.replace(old, new).replace("\n", "\r\n")


async def test_no_more_is_replaced_than_was_approved(tools):
    tools.put("f", "a\n")
    await tools.read("f")
    tools.ctx.permission_callback = lambda *_: bool(tools.put("f", "a\ntheir a\n"))
    answer = await tools("edit_file", file_path="f", **change("a", "b", replace_all=True))
    assert "changed since this call was approved" in answer
    assert (tools.root / "f").read_text() == "a\ntheir a\n"


@pytest.mark.parametrize(
    ("content", "old", "new", "result"),
    [
        ("all:\n\tcc a.c\n", "    cc a.c", "    cc b.c\n    strip b", "all:\n\tcc b.c\n\tstrip b\n"),
        ("{\n\tx;\n}", "{\n    x;", "{\n    if (y)\n        x;", "{\n\tif (y)\n\t\tx;\n}"),
        ("if a:\n    b\n", "if a:\n\tb", "if a:\n\tif c:\n\t\tb", "if a:\n    if c:\n        b\n"),
        ("#define A\t1\r\n", "#define A 1", "#define A 2", "#define A\t2\r\n"),
        ("costs 5\u00a0kr", "costs 5 kr", "costs 6 kr now", "costs 6\u00a0kr now"),
        ("at 9\u202fAM", "9 AM", "10 AM", "at 10\u202fAM"),
        ("a\tb, a b", "a b", "c", "a\tb, c"),
    ],
)
async def test_spaces_typed_for_others_land_and_the_file_keeps_its_own(tools, content, old, new, result):
    file = tools.put("f", content)
    await tools.read("f")
    assert (await tools.edit("f", old, new)).startswith("Updated")
    assert file.read_bytes() == result.encode()


@pytest.mark.parametrize(
    ("content", "old", "shown"),
    [
        ("a\tb\na\u00a0b\n", "a b", r"line 1 is 'a\tb', not 'a b'"),
        ("x\nit\u2019s\n", "it's", r"line 2 is 'it\u2019s'"),
        ("a\u200bb", "ab", r"'a\u200bb'"),
        ("cafe\u0301", "caf\u00e9", r"'cafe\u0301', not 'caf\xe9'"),
        ("a \nb\n", "a\nb", "line 1 is 'a ', not 'a'"),
        ("if a:\n  b\n", "if a:\n    b", "line 2 is '  b', not '    b'"),
    ],
)
async def test_a_near_miss_that_leaves_doubt_shows_the_difference(tools, content, old, shown):
    file = tools.put("f", content)
    await tools.read("f")
    assert shown in await tools.edit("f", old, "new")
    assert file.read_text() == content


async def test_a_name_typed_as_it_looks_finds_the_one_file_that_looks_so(tools):
    file = tools.put("my\u00a0shots/at 9\u202fAM.txt", "old")
    typed = "my shots/at 9 AM.txt"
    assert await tools.read(typed) == "1\told"
    assert "AM.txt" in await tools.grep("old", path="my shots")
    await tools.edit(typed, "old", "new")
    assert r"9\u202fAM.txt' looks the same" in await tools.write(typed, "twin")
    assert (file.read_text(), list(file.parent.iterdir())) == ("new", [file])
    tools.put("my\u00a0shots/at 9\u00a0AM.txt")
    assert "does not exist" in await tools.read(typed)


async def test_a_file_seen_through_grep_can_be_edited_but_not_overwritten(tools):
    file = tools.put("f", "a = 1\nb = 2\n")
    assert "has not read it" in await tools.edit("f", "a = 1", "a = 3")
    await tools.grep("a =", output_mode="content")
    assert (await tools.edit("f", "a = 1", "a = 3")).startswith("Updated")
    assert "has not read it" in await tools.write("f", "a = 4\n")
    assert file.read_text() == "a = 3\nb = 2\n"


async def test_an_edit_lands_after_a_command_showed_or_changed_the_file(model, tools):
    shown, formatted = tools.put("shown.py", "a = 1\n"), tools.put("formatted.py", "b = 1\n")
    chat = await Chat.start(model, tools.root)
    await chat.results(call("read_file", file_path="formatted.py"))
    await chat.shell("cat s*.py; echo '# end' >> formatted.py")
    _, edit, overwrite = await chat.results(
        call("edit_file", file_path="shown.py", **change("a = 1", "a = 2")),
        call("edit_file", file_path="formatted.py", **change("b = 1", "b = 2")),
        call("write_file", file_path="formatted.py", content=""),
    )
    assert "other changes" in edit and "has changed since" in overwrite
    assert (shown.read_text(), formatted.read_text()) == ("a = 2\n", "b = 2\n# end\n")
