"""Jobs that are timed beside something else. Each figure is the median wall time of several turns."""

import os
import shutil
import subprocess
from pathlib import Path
from statistics import median

from minimal_agent.testing import call

from ..peers.contenders import CHECKOUT, Contender
from .inputs import tree
from .interfaces import COMMAND, cli, command, ended_children_cpu, python, timed
from .running import fresh_workspace, measure
from .stored import stored
from .turns import turn, write_file

RELEASE = Contender("release", "", "", (f"git+{CHECKOUT.as_uri()}@eabad40",))
TODAY = Contender("ours", "", "", (str(CHECKOUT),))


def in_turns(*works, rounds=5):
    times = [[work() for work in works] for _ in range(rounds)]
    return map(median, zip(*times, strict=True))


def seconds(*arguments):
    return timed(lambda: subprocess.run(arguments, check=True, capture_output=True), ended_children_cpu).wall


def added_to_a_turn(interface, model, job, base):
    return measure(job, interface, model).wall - measure(base, interface, model).wall


def grep(model):
    assert shutil.which("rg"), "This needs ripgrep on the path."
    with fresh_workspace(model), python() as interface:
        pattern, last = r"qu\w+_marmalade", tree(79_000)
        job = turn(call("grep", pattern=pattern), finds=last.name)
        ours, theirs = in_turns(
            lambda: added_to_a_turn(interface, model, job, turn()),
            lambda: seconds("rg", "--hidden", "--ignore-case", "--files-with-matches", pattern, "."),
        )
    return ours, theirs, "`rg`", ""


def later_snapshot(model):
    def stored_bytes():
        folders = (Path(".minimal_agent"), Path.home() / ".minimal_agent")
        files = (each.lstat() for folder in folders for each in folder.rglob("*"))
        return sum({each.st_ino: each.st_blocks * 512 for each in files}.values())  # a hard link counts once

    def first_write():
        before, number = stored_bytes(), len(added)
        job = turn(call("write_file", file_path=f"{number}.txt", content="New"), finds="Created")
        wall = measure(job, interface, model).wall
        added.append(stored_bytes() - before)
        return wall - measure(turn(), interface, model).wall

    with fresh_workspace(model), python() as interface:
        tree(10_000)
        commit = "git add . && git -c gc.auto=0 -c user.name=t -c user.email=t@example.com commit -qm All"
        subprocess.run(commit, shell=True, check=True)
        measure(write_file(1), interface, model)
        added = []
        ours, theirs = in_turns(first_write, lambda: seconds("git", "status"), rounds=9)
    return ours, theirs, "`git status`", f", {median(added) / 1000:.0f} kB"


def replay(model):
    def sessions(verb):
        return lambda: seconds(COMMAND, "sessions", verb, session)

    with fresh_workspace(model):
        session = stored(20_000).name
        ours, theirs = in_turns(sessions("replay"), sessions("verify"), rounds=3)
    return ours, theirs, "`sessions verify`", ""


def start_to_exit(model):
    def run(installed):
        job, program = turn(), installed.python.with_name("minimal-agent")
        job.cli = lambda: command("run", "Say hello.", program=program)
        return lambda: measure(job, interface, model).wall

    for each in (TODAY, RELEASE):
        each.install()
    with fresh_workspace(model), cli() as interface:
        os.environ.pop("PYTHONPATH", None)  # or both would run one checkout. The workspace restores it
        tree(100)
        ours, theirs = in_turns(run(TODAY), run(RELEASE), rounds=9)
    return ours, theirs, "version 0.1.0", ""


YARDSTICKS = {
    "`grep` in 79,000 files": (grep, 2),
    "A later session's first write in 10,000 files": (later_snapshot, 3),
    "`sessions replay` of 20,000 messages": (replay, 3),
    "`minimal-agent run`, start to exit": (start_to_exit, 0.5),
}
