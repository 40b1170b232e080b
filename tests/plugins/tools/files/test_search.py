import os
import random
import shutil
import subprocess

import pytest

from minimal_agent_plugins.tools.files import matching


@pytest.fixture
def tree(tools):
    for age, path in enumerate(["src/deep/c.py", "src/b.pyi", "a.py", "read me.md", ".github/ci.yml"]):
        os.utime(tools.put(path, "Needle\n"), (1000 - age, 1000 - age))
    tools.put(".git/HEAD", "Needle\n")
    return tools


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", "a.py"),
        ("**/*.py", "src/deep/c.py\na.py"),
        ("./src/**/*.{py,pyi}", "src/deep/c.py\nsrc/b.pyi"),
        ("src/*", "src/deep/\nsrc/b.pyi"),
        ("src/*/", "src/deep/"),
        ("**/*.yml", ".github/ci.yml"),
        ("read me.md", "read me.md"),
        ("nowhere/*", "No files match."),
        ("c.py", "No files match. To look in subfolders too, use **/c.py"),
    ],
)
async def test_glob_lists_the_newest_first(tree, pattern, expected):
    assert await tree.glob(pattern) == expected


async def test_glob_takes_a_folder_or_an_absolute_pattern(tree):
    assert await tree.glob("*.pyi", path="src") == await tree.glob(f"{tree.root}/src/*.pyi") == "src/b.pyi"
    assert "does not exist" in await tree.glob("*", path="nowhere")


async def test_glob_stops_at_100_and_says_so(tools):
    for n in range(130):
        os.utime(tools.put(f"f{n}"), (n, n))
    *paths, note = (await tools.glob("*")).splitlines()
    assert paths == [f"f{n}" for n in range(129, 29, -1)]
    assert "100 of 130" in note


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"glob": "*.py"}, "a.py\nsrc/deep/c.py"),
        ({"glob": "!*.{py,pyi,md}"}, ".github/ci.yml"),
        ({"glob": "src/*", "path": "src"}, "src/b.pyi"),
        ({"glob": "deep/*", "path": "src"}, "src/deep/c.py"),
        ({"type": "Python", "path": "src"}, "src/b.pyi\nsrc/deep/c.py"),
        ({"type": "yaml", "output_mode": "count"}, ".github/ci.yml:1"),
        ({"path": "a.py", "output_mode": "content"}, "a.py:1:Needle"),
        ({"case_sensitive": True}, "No matches in 5 files."),
    ],
)
async def test_grep_options(tree, options, expected):
    assert await tree.grep("needle", **options) == expected


async def test_a_match_spans_lines_only_when_asked(tools):
    tools.put("f", b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n")
    assert (await tools.grep(r"one\s+two")).startswith("No matches")
    assert await tools.grep(r"^one.*two$", multiline=True, output_mode="content") == "f:1:one\nf:2:two"


@pytest.mark.skipif(not shutil.which("grep"), reason="needs grep")
@pytest.mark.parametrize("seed", range(20))
async def test_content_is_what_the_grep_program_prints(tools, seed):
    chance = random.Random(seed)
    for name in "fg":
        lines = chance.choices(["a", "ab", "b", "", "c", "c c", "ca", "ac"], k=25)
        tools.put(name, "\n".join(lines) + chance.choice(["", "\n"]))
    pattern, context = chance.choice(["a", "^$", "b$", "a[^b]", "^c", "x*"]), chance.randrange(4)
    command = ["grep", "-nE", *[f"-C{context}"] * bool(context), pattern, "f", "g"]
    expected = subprocess.check_output(command, cwd=tools.root, text=True)
    assert await tools.grep(pattern, output_mode="content", context_lines=context) + "\n" == expected


async def test_grep_output_is_bounded_and_shows_the_match(tools):
    tools.put("long", "x" * 50_000 + "needle" + "y" * 50_000)
    tools.put("many", "needle\n" * 5000)
    first, *rest, cut, note = (await tools.grep("needle", output_mode="content")).splitlines()
    assert "xneedley" in first
    assert len(first) < 450
    assert len(rest) == 249
    assert "For more of long:1, use read_file with offset=0, limit=1, column=49600." in cut
    assert "Only the first 250" in note


async def test_a_runaway_pattern_is_stopped(tools, monkeypatch):
    monkeypatch.setattr(matching, "MATCH_SECONDS", 0.05)
    tools.put("f", "a" * 200 + "!")
    assert "takes too long on f" in await tools.grep(r"^(a|aa)+$")
    assert "multiply to over" in await tools.grep(r"((a{999}){999}){999}")
    assert "invalid" in await tools.glob("{1..99999999}")
    assert await tools.grep(r"[{]{0}a{64}a{64}a{64}") == "f"
