"""Rules that name a command's prefix, held against what bash really runs."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings, strategies as st

from minimal_agent_plugins.permissions.discards import what_it_discards
from minimal_agent_plugins.permissions.prefixes import usual_prefixes
from minimal_agent_plugins.permissions.shell_lines import is_within, runs

BASH = shutil.which("bash")
RECORDER = '#!/bin/sh\nprintf "%s\\0" "${0##*/}|$1|${SET-}" >> "$RAN"\n'

plain = st.sampled_from(
    ["x", "--stat", "'a b'", '"; rm x"', "'$(rm x)'", "*.py", "HEAD~1", "a=b", "''", "rm"]
)
tricky = st.sampled_from(
    [
        *("$(rm x)", "`rm x`", '"$(rm x)"', '"`rm x`"', "<(rm x)", "${y:=$(rm x)}", "$((y[$(rm x)]))"),
        *("> out", ">out", "2>out", "&>out", "<<< $(rm x)", "<<E\n$(rm x)\nE\n", "<<E\n`rm x`\nE\n"),
        *("'", '"', "\\", "\\'", "$'\\''", "#", "x#", "\\\n", "\r", "\x0b", "\x0c", "\xa0", "\n", "\n\\"),
        *(";", "&", "|", "(", ")", "{", "}", "{a,b}", "==", "=~", "!", "\nrm x", "== \nrm", ";rm"),
    ]
)
allowed = st.sampled_from(["git diff", "git  diff", "'git' diff", 'git "diff"', "git\tdiff"])
others = st.sampled_from(
    [
        *("rm x", "git push", "git diffx", "git", "git\ndiff", "git\rdiff", "git\\\ndiff", "git diff\\\nx"),
        *("SET=1 git diff", "export SET=1", "git() { rm x; }", "git 'diff x'", "git diff''x", "git\xa0diff"),
        *("(rm x)", "! rm x", "time rm x", "eval rm x", "r\\m x", "if git diff; then rm x; fi", ">out rm x"),
    ]
)
joiners = st.sampled_from(["; ", " && ", " || ", " | ", "\n", ";", " & ", " |& ", " ", "\r", "\\\n"])


@st.composite
def lines(draw):
    """Mostly near to what is allowed, where a parser's slip would show."""

    def rarely(odd, usual):
        return draw(odd if draw(st.integers(0, 5)) == 5 else usual)

    line = ""
    for number in range(draw(st.integers(1, 3))):
        line += (draw(joiners) if number else "") + rarely(others, allowed)
        for _ in range(draw(st.integers(0, 3))):
            line += rarely(st.just(""), st.just(" ")) + rarely(tricky, plain)
    return line


@pytest.fixture(scope="module")
def bash(tmp_path_factory):
    """Runs a line where every program is a stand-in, and gives what ran and which files were made."""
    if not BASH:
        pytest.skip("bash is not installed")
    programs = tmp_path_factory.mktemp("programs")
    for name in ("git", "rm"):
        (programs / name).write_text(RECORDER)
        (programs / name).chmod(0o755)

    def run(line):
        folder = tmp_path_factory.mktemp("line")
        log = folder.with_suffix(".log")
        log.touch()
        missing = 'command_not_found_handle() { printf "%s\\0" "missing $1" >> "$RAN"; }'
        subprocess.run(
            [BASH, "--norc", "-c", f'{missing}; eval "$LINE"; wait'],
            env={"PATH": str(programs), "RAN": str(log), "LINE": line},
            cwd=folder,
            input=b"",
            capture_output=True,
            check=False,
        )
        return set(log.read_text().split("\0")[:-1]), list(folder.iterdir())

    return run


def test_a_prefix_allows_nothing_but_its_own_command(bash):
    matched = []

    @settings(max_examples=500, derandomize=True, deadline=None, database=None)
    @given(lines())
    def check(line):
        if is_within(line, ["git diff"]):
            matched.append(line)
            assert bash(line) == ({"git|diff|"}, [])

    check()
    assert len(matched) > 50


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(line=lines())
def test_a_denied_command_does_not_run_unnoticed(bash, line):
    if runs(line, "rm") == "no":
        assert not [each for each in bash(line)[0] if each.startswith("rm|")]


def test_the_stand_ins_show_what_a_line_does(bash):
    ran, made = bash("SET=1 git diff $(rm x) > out; other")
    assert ran == {"git|diff|1", "rm|x|", "missing other"} and [each.name for each in made] == ["out"]


def test_each_command_of_a_list_needs_a_rule():
    assert is_within("git diff 'a b' | head -3 && git diff\n", ["git diff", "head"])
    assert not is_within("git diff | head", ["git diff"])
    assert not is_within("printf -v PATH .; git diff", ["git diff", "printf"])


@pytest.mark.parametrize(
    ("found", "lines"),
    [
        ("yes", ["ls; git push", "ls | git push", "echo $(git push)", "/usr/bin/git -C lib 'push' x"]),
        (
            "yes",
            ["A=1 sudo -u x git push", "bash -lc 'ls && git push'", "eval git push", "f() { git push; }"],
        ),
        ("yes", ["git >/dev/null push", "ls && git 2>&1 push", "g\\it pu\\\nsh"]),
        ("maybe", ["$GIT push", "git $ACTION", 'sh -c "$LINE"', "git {push,}"]),
        ("no", ["git commit -m push", "echo git push", "git stash push", "git log $X", "[ -f x ] && ls"]),
    ],
)
def test_a_denied_prefix_is_found_anywhere(found, lines):
    assert {line: runs(line, "git push") for line in lines} == dict.fromkeys(lines, found)


def test_a_saved_prefix_allows_nothing_but_its_own_command(bash, tmp_path):
    matched = []
    endings = st.sampled_from([" 2>&1", " >/dev/null", " 2> /dev/null", "2>&1", "\n2>&1", " >/dev/nullx"])
    rest = st.one_of(st.just(""), tricky, plain.map(" {}".format), st.tuples(joiners, lines()).map("".join))

    @settings(max_examples=400, derandomize=True, deadline=None, database=None)
    @given(st.tuples(st.one_of(allowed, lines()), endings, rest).map("".join))
    def check(line):
        if set(usual_prefixes(line, tmp_path)) == {("git diff",)}:
            matched.append(line)
            assert bash(line) == ({"git|diff|"}, [])

    check()
    assert len(matched) > 20


def test_only_well_known_commands_have_usual_prefixes(tmp_path):
    (tmp_path / "link").symlink_to("/")
    known = {
        "git commit -m 'x y'": ["git commit"],
        "pytest -q": ["pytest"],
        "npm run lint x": ["npm run lint"],
        'git add a b && git commit -m "Fix it" && git status': ["git add", "git commit", "git status"],
        "make -C build tests 2>&1 | tail -5": ["make"],
        f"cd {tmp_path} && cd lib && python3 -m unittest >/dev/null && echo ok": ["python3 -m unittest"],
        "node --test a.js | grep -A22 '^  not ok'": ["node --test"],
    }
    other = ["rm x", "git -c a=b commit", "git add x; rm y", "python x.py", "npm run", "make > out", "echo"]
    other += [f"cd {each} && make" for each in ("..", "/tmp", "~", "-", "link", "")]
    other += ["make | tail .env", "make | grep a .env", "make | grep -r a", "make | tee out", "make 2>&1 x"]
    wanted = known | {line: [] for line in other}
    assert {line: [each[0] for each in usual_prefixes(line, tmp_path)] for line in wanted} == wanted


def test_commands_that_discard_work_are_told_from_their_neighbours(tmp_path):
    (tmp_path / ".git/refs/heads").mkdir(parents=True)
    (tmp_path / ".git/refs/heads/main").touch()
    (tmp_path / ".git/packed-refs").write_text("0000 refs/heads/old\n")
    losing = """reset --hard HEAD~1; -C lib reset -q --har; clean -fd; checkout .; checkout Makefile
        checkout main a; checkout -- main; checkout -f main; checkout -B main; restore a; restore -SW a
        stash drop; stash clear; branch -D x; branch -df x; reflog expire --all; gc --prune=now; $WHAT
        switch --discard-changes x; push origin +main; reset $HOW; submodule foreach 'git clean -f'"""
    keeping = """status; reset a; reset --soft HEAD~1; clean -nx; checkout main; checkout old; checkout -b x
        restore --staged a; stash; stash pop; stash push -m drop; branch -d x; reflog; switch -c x; gc
        commit -m 'git reset --hard'; add $FILE; rm --cached a; push origin main"""
    for commands, loses in ((losing, True), (keeping, False)):
        for command in commands.replace("\n", ";").split(";"):
            for line in (f"git {command}", f"cd lib && env A=1 git {command} 2>&1 | tail -1"):
                assert bool(what_it_discards(line, tmp_path)) == loses, line
    assert "no rewind brings back" in what_it_discards("sh -c 'git clean -fdx'", tmp_path)
    assert what_it_discards("rm -rf .git", tmp_path) and not what_it_discards("rm .git/index.lock", tmp_path)
