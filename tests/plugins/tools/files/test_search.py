import asyncio
import os
import random
import shutil
import subprocess
import threading

import pytest

from minimal_agent.tools import ToolError
from minimal_agent_plugins.environment import ripgrep, walk
from minimal_agent_plugins.environment.host import HostEnvironment
from minimal_agent_plugins.tools.files import matching, sifting
from minimal_agent_plugins.tools.files.patterns import expression
from tests.plugins.environment.support import all_die, until

PIECES = r"""a b aab aab i k é ß 😀 . ^ $ ^ $ | \w \W \s \S \d \b \B \A \Z \n \r \< \\xe9 \x61 \p{Lu}
[^a] []a] [a&&b] [[:alpha:]] [[a] (a|b) (a|)\1 (?=a) (?<!a) (?!(b)) (?>a*) (?-i:a)
{ } {} {,2} * + ? *? ++ {2} {0,1}"""
needs_ripgrep = pytest.mark.skipif(not shutil.which("rg"), reason="needs ripgrep")


@pytest.fixture(params=["as installed", "no ripgrep"])
def either_way(request, monkeypatch):
    if request.param == "no ripgrep":
        monkeypatch.setattr(ripgrep, "program", lambda workspace: None)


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
async def test_grep_options(tree, either_way, options, expected):
    assert await tree.grep("needle", **options) == expected


async def test_a_match_spans_lines_only_when_asked(tools, either_way):
    tools.put("f", b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n")
    tools.put("g", "other")
    assert (await tools.grep(r"one\s+two")).startswith("No matches")
    assert await tools.grep(r"^one.*two$", multiline=True, output_mode="content") == "f:1:one\nf:2:two"


@pytest.mark.skipif(not shutil.which("grep"), reason="needs grep")
@pytest.mark.parametrize("seed", range(20))
async def test_content_is_what_the_grep_program_prints(tools, either_way, seed):
    chance = random.Random(seed)
    for name in "fg":
        lines = chance.choices(["a", "ab", "b", "", "c", "c c", "ca", "ac"], k=25)
        tools.put(name, "\n".join(lines) + chance.choice(["", "\n"]))
    pattern, context = chance.choice(["a", "^$", "b$", "a[^b]", "^c", "x*"]), chance.randrange(4)
    command = ["grep", "-nE", *[f"-C{context}"] * bool(context), pattern, "f", "g"]
    expected = subprocess.check_output(command, cwd=tools.root, text=True)
    assert await tools.grep(pattern, output_mode="content", context_lines=context) + "\n" == expected


async def test_grep_output_is_bounded_and_shows_the_match(tools, either_way):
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


@needs_ripgrep
async def test_grep_reads_only_the_files_that_may_match(tools, monkeypatch):
    read, read_many = [], HostEnvironment.read_many

    def noting(self, workspace, paths, *, size):
        read.extend(paths)
        return read_many(self, workspace, paths, size=size)

    monkeypatch.setattr(HostEnvironment, "read_many", noting)
    for name in ("-", "--help", "a\nb", "plain"):
        tools.put(name, "nothing\n")
    tools.put("--files", "--pre=x Needle_42\n")
    assert await tools.grep(r"--pre=x \b\w+_\d{2}(?!\d)$") == "--files"
    assert await tools.grep("absent|missing") == "No matches in 5 files."
    assert read == ["--files"]


async def test_files_that_are_ruled_out_during_the_walk_are_counted_and_asked_about_once(tools, monkeypatch):
    asked, without_match, children = [], HostEnvironment.without_match, walk._children
    has_asked = threading.Event()

    def noting(self, workspace, paths, *rest):
        asked.extend(paths)
        has_asked.set()
        return without_match(self, workspace, paths, *rest)

    def waiting(folder, outer):
        assert not folder.endswith("/last") or has_asked.wait(30)
        return children(folder, outer)

    monkeypatch.setattr(sifting, "SIFTED_FILES", 3)
    monkeypatch.setattr(HostEnvironment, "without_match", noting)
    monkeypatch.setattr(walk, "_children", waiting)
    names = ["a", "b", "c", "d", "last/e", "last/f"]
    for name in (*names, ".env"):
        tools.put(name, "needle" if name in ("a", "last/e", ".env") else "hay")
    assert await tools.grep("needle") == "a\nlast/e"
    assert sorted(asked) == names
    has_asked.clear()
    assert await tools.grep("absent") == "No matches in 6 files."


async def test_an_environment_that_rules_nothing_out_gives_the_same_answer(tree, monkeypatch):
    patterns = ["needle", "ne+dle$", "(?:noodle){e<=2}", "absent"]
    answers = [await tree.grep(pattern) for pattern in patterns]
    monkeypatch.delattr(HostEnvironment, "without_match")
    assert [await tree.grep(pattern) for pattern in patterns] == answers
    assert [len(answer.splitlines()) for answer in answers] == [5, 5, 5, 1]


@needs_ripgrep
@pytest.mark.parametrize("seed", range(4))
async def test_no_file_with_a_match_is_ruled_out(tools, seed):
    chance = random.Random(seed)
    letters = [each.encode() for each in "aabik1 <{}&-\n\n\r\0éÉİıK\u212aß😀"] + [b"\r\n", b"aab"] * 3
    files = {
        str(n): chance.choice([b"", b"\xef\xbb\xbf"])
        + b"".join(chance.choices(letters, k=chance.randrange(7)))
        for n in range(150)
    } | {"latin": b"a\xe9b"}
    for name, content in files.items():
        tools.put(name, content)
    pieces = PIECES.split()
    ruled_out = 0
    for _ in range(30):
        source = chance.choice(["", "", "(?i)", "(?s)"]) + "".join(
            chance.choices(pieces, k=chance.randint(1, 4))
        )
        multiline = chance.random() < 0.4
        try:
            pattern = expression(source, case_sensitive=chance.random() < 0.5, multiline=multiline)
        except ToolError:
            continue
        search, plain = (matching.Search(pattern, "count", 0, multiline) for _ in range(2))
        plain._clue = None
        search.add(files)
        plain.add(files)
        assert search.lines == plain.lines, (source, multiline)
        if rough := search.for_ripgrep:
            names = await ripgrep.without_match(tools.root, list(files), rough, multiline)
            assert names.isdisjoint(line.partition(":")[0] for line in plain.lines), (source, multiline)
            ruled_out += len(names)
    assert ruled_out > 500


async def test_a_ripgrep_in_the_workspace_is_not_run(tree, monkeypatch):
    tree.put("bin/rg", f"#!/bin/sh\n: >{tree.root}/ran\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tree.root}/bin:bin:{os.environ['PATH']}")
    assert await tree.grep("needle", glob="*.py") == "a.py\nsrc/deep/c.py"
    assert not (tree.root / "ran").exists()


async def test_a_cancelled_search_ends_ripgrep(tree, tmp_path, monkeypatch):
    stuck, pid = tmp_path / "rg", tmp_path / "pid"
    stuck.write_text(f"#!/bin/sh\necho $$ >{pid}\nexec /bin/sleep 600\n")
    stuck.chmod(0o755)
    monkeypatch.setattr(ripgrep, "program", lambda workspace: str(stuck))
    search = asyncio.create_task(tree.grep("needle"))
    await until(lambda: pid.exists() and pid.read_text())
    search.cancel()
    await asyncio.wait([search])
    await all_die([int(pid.read_text())])


async def test_what_counts_as_text_does_not_depend_on_ripgrep(tools, either_way):
    tools.put("late-nul", b"b\n" * 5000 + b"\0\ncaf\xc3\xa9")
    tools.put("latin", b"caf\xe9\n")
    tools.put("large-binary", b"\0" + b"caf\xe9\n" * 100_000)
    tools.put("utf16", "café".encode("utf-16"))
    assert await tools.grep(r"caf(É|\\xe9)$") == "late-nul\nlatin"
    assert await tools.grep("absent") == "No matches in 4 files."


async def test_utf16_with_no_nul_is_skipped_too(tools, either_way):
    for name, encoding in [("little", "utf-16-le"), ("big", "utf-16-be")]:
        tools.put(name, "\ufeff慡慡".encode(encoding))  # whose bytes spell "aaaa"
    assert await tools.grep("aaaa") == "No matches in 2 files."


async def test_only_the_lines_with_a_patterns_word_are_matched(tools, either_way):
    tools.put("f", "x_key\n" + "a" * 200 + "!\naa_key1\nb_key\nc\n")
    assert await tools.grep(r"^(a|aa)+_key\d", output_mode="content") == "f:3:aa_key1"
    assert await tools.grep(r"_key(?=\nc)", output_mode="content") == "f:4:b_key"
