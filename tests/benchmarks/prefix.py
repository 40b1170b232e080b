"""How much of each request a provider's cache could serve: `python -m tests.benchmarks.prefix`.

One session of 10 turns, with the standard plugins and default sources, in a git repository. Each turn
reads, adds a file and remembers something, every other turn commits, and each is a new process.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from itertools import pairwise
from pathlib import Path

from minimal_agent.plugins import shared_prefix
from minimal_agent.testing import ModelServer, call

COMMIT = "git add . && git -c user.name=t -c user.email=t@example.com commit -qm Work"


def make_repository():
    Path("lib").mkdir()
    Path("AGENTS.md").write_text("Keep changes small.\n" * 20)
    Path("lib/AGENTS.md").write_text("Keep the library pure.\n")
    for number in range(10):
        Path(f"lib/f{number}.txt").write_text(f"line {number}\n" * 150)
    subprocess.run(f"git init -q && {COMMIT}", shell=True, check=True)


def replies(turn):
    steps = [
        call("read_file", file_path=f"lib/f{turn}.txt"),
        call("write_file", file_path=f"new{turn}.txt", content=f"{turn} " * 200),
        call("remember", name=f"part-{turn}", description=f"Part {turn} is done", content="It went well."),
    ]
    commit = [call("run_shell", command=COMMIT)] if turn % 2 else []
    return [*steps, *commit, f"Done with part {turn}."]


def kept(old, new):
    """The share of a request, as a model reads it, with which the next begins."""
    before, after = ("".join(map(json.dumps, [each.get("tools"), *each["messages"]])) for each in (old, new))
    return shared_prefix(list(before), list(after)) / len(before)


def main():
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        Path(folder, "work").mkdir()
        with chdir(Path(folder, "work")):
            make_repository()
            resume = []
            for turn in range(10):
                model.add(*replies(turn))
                flags = ["--json", "--mode", "auto", *resume]
                done = subprocess.run(
                    [sys.executable, "-m", "minimal_agent", "run", *flags, f"Do part {turn}."],
                    env={**os.environ, **model.env, "HOME": folder},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    check=True,
                )
                resume = ["--session", json.loads(done.stdout)["session_id"]]
    shares = [kept(old, new) for old, new in pairwise(model.requests)]
    print(
        f"{len(model.requests)} requests, of which {shares.count(1)} begin with the whole of the one before. "
        f"They keep {sum(shares) / len(shares):.1%} of it on average, and {min(shares):.1%} at worst."
    )


if __name__ == "__main__":
    main()
