"""Random file operations, and then a rewind. `REWIND_EXAMPLES=2000` tries more seeds."""

import os
import random
import shutil
import stat
from contextlib import suppress
from pathlib import Path

import pytest

from minimal_agent import Agent, tool
from minimal_agent.testing import call
from minimal_agent_plugins.rewind.api import Rewinder
from tests.plugins.rewind.files import sh, tree

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

LIMIT = 2000
RULES = {".gitignore": "data/\n*.log\nbuild/\n", "nested/.gitignore": "local\n"}
SAVED = ["app.py", "notes", "src/a.py", "src/deep/b.py", "nested/n.txt"]
UNSAVED = ["data/a.csv", "data/deep/b", "run.log", "src/x.log", "build/out", "nested/local"]
UNSAVED += [".env", "src/id_rsa", "big.bin", "nested/.git/description"]
UNSAVED_FOLDERS = ["data", "build", ".git", "nested/.git"]
NAMES = ["data", "samples", "src", "build", "new", "new.log", "a.csv", ".env", "local", "app.py", "deep"]


class Operations:
    def __init__(self, seed):
        self.dice = random.Random(seed)

    def content(self, big=False):
        return self.dice.randbytes(LIMIT if big else self.dice.randint(8, 12)).hex()

    def old(self):
        """Any path, or a repository's data as a whole."""
        return Path(self.dice.choice(sorted(path for path in tree() if ".git/" not in path)))

    def new(self):
        """A path that may be taken. Whatever is there is removed first."""
        folders = [path for path, (mode, _) in tree().items() if stat.S_ISDIR(mode)]
        folders = sorted(path for path in folders if ".git" not in Path(path).parts)
        return Path(self.dice.choice([".", ".", *folders]), self.dice.choice(NAMES))

    def cleared(self, path, keep=None):
        if keep and (keep.is_relative_to(path) or path.is_relative_to(keep)):
            raise OSError("One holds the other.")
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
        return path

    def move(self):
        source = self.old()
        source.rename(self.cleared(self.new(), source))

    def copy_and_remove(self):
        source = self.old()
        target = self.cleared(self.new(), source)
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, target, symlinks=True, copy_function=shutil.copy)
        else:
            shutil.copy(source, target, follow_symlinks=False)
        self.cleared(source)

    def create(self):
        self.cleared(self.new()).write_text(self.content(self.dice.random() < 0.2))

    def overwrite(self):
        if not (path := self.old()).is_symlink():
            path.write_text(self.content(self.dice.random() < 0.3))

    def remove(self):
        self.cleared(self.old())

    def edit_rules(self):
        rules = self.dice.sample([*NAMES, "*.log", "*.py", "!run.log", "nested"], self.dice.randint(0, 3))
        self.cleared(self.new().with_name(".gitignore")).write_text("\n".join(rules))

    def symbolic_link(self):
        source, link = self.old(), self.new()
        self.cleared(link, source).symlink_to(os.path.relpath(source, link.parent))

    def hard_link(self):
        source = self.old()
        os.link(source, self.cleared(self.new(), source), follow_symlinks=False)

    def change_mode(self):
        if not (path := self.old()).is_symlink():
            path.chmod(self.dice.choice([0o700, 0o750, 0o755]))

    def swap_kind(self):
        path = self.old()
        was_folder = path.is_dir()
        if not was_folder:
            self.cleared(path).mkdir()
            path /= self.dice.choice(NAMES)
        self.cleared(path).write_text(self.content())

    def make_repository(self):
        sh(f"git init -q --template= {self.cleared(self.new())}")

    def run(self):
        kinds = [self.move] * 5 + [self.copy_and_remove] * 2
        kinds += [self.create, self.overwrite, self.remove, self.edit_rules, self.symbolic_link]
        kinds += [self.hard_link, self.change_mode, self.swap_kind, self.make_repository]
        for operation in self.dice.choices(kinds, k=self.dice.randint(2, 10)):
            with suppress(OSError):
                operation()


def contents(files):
    return {content for _, content in files.values() if content and isinstance(content, bytes)}


def below(path, folders):
    return any(Path(path).is_relative_to(each) for each in folders)


def check_that_it_happened(plan, start, end):
    """Each listed change happened, and nothing else did."""
    expected, holders = dict(start), set()
    for change in plan.changes:
        if change.action == "move":
            assert change.source in expected and change.path not in expected
            for path in [path for path in expected if below(path, [change.source])]:
                expected[change.path + path.removeprefix(change.source)] = expected.pop(path)
            holders |= {str(each) for each in Path(change.path).parents} - {".", *expected}
        elif change.action == "delete":
            del expected[change.path]
        else:
            assert (change.path in expected) == (change.action == "restore")
            assert end[change.path] != expected.get(change.path)
            expected[change.path] = end[change.path]
    assert end == {path: end[path] for path in holders} | expected
    for each in plan.untouched:
        assert (each.path not in end) == getattr(each, "missing", False), each


SEEDS = range(int(os.environ.get("REWIND_EXAMPLES", 20)))


async def run_at_random(seed, scripted, workspace):
    """Returns the session's Rewinder, and the files from before its run."""
    operations = Operations(seed)
    sh("git init -q --template= nested" + "; git init -q" * (seed % 2))
    for path, text in (
        RULES | {path: operations.content(path == "big.bin") for path in SAVED + UNSAVED}
    ).items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    Path("link").symlink_to("app.py")
    before = tree()

    scripted.add(call("change"), "done")
    change = tool(name="change")(lambda: operations.run() or "ok")
    agent = Agent(
        scripted.llm(),
        [change],
        plugins=["rewind"],
        workspace_root=workspace,
        config={"rewind": {"max_file_mb": LIMIT / 1e6}},
    )
    return Rewinder(agent.session_manager, (await agent.ask("go")).session_id), before


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_rewind_of_one_path_loses_nothing_either(seed, scripted, workspace):
    rewinder, _ = await run_at_random(seed, scripted, workspace)
    after, whole = tree(), await rewinder.plan(to_run=1)
    chosen = random.Random(seed).choice([each.path for each in whole.changes] or ["app.py"])
    plan = await rewinder.plan(to_run=1, paths=[chosen])
    assert {each for each in whole.changes if each.path == chosen} <= set(plan.changes) <= set(whole.changes)
    await rewinder.apply(plan)
    rewound = tree()
    check_that_it_happened(plan, after, rewound)

    undo = await rewinder.plan(branch=1)
    await rewinder.apply(undo)
    assert contents(after) <= contents(tree())
    check_that_it_happened(undo, rewound, tree())


@pytest.mark.parametrize("seed", SEEDS)
async def test_nothing_is_lost_and_the_plan_is_what_happens(seed, scripted, workspace):
    rewinder, before = await run_at_random(seed, scripted, workspace)
    after = tree()
    plan = await rewinder.plan(to_run=1)
    await rewinder.apply(plan)
    rewound = tree()

    assert contents(before) & contents(after) <= contents(rewound)
    assert contents({path: before[path] for path in (*SAVED, *RULES)}) <= contents(rewound)
    check_that_it_happened(plan, after, rewound)
    # Whatever is not as it was is listed, or lies in a folder that was never saved.
    listed = [each.path for each in plan.untouched]
    for path in before.keys() | rewound.keys():
        if before.get(path) != rewound.get(path) and ".before-rewind" not in path:
            holds_listed = any(below(each, [path]) for each in listed)
            assert below(path, listed + UNSAVED_FOLDERS) or holds_listed, path

    undo = await rewinder.plan(branch=1)
    await rewinder.apply(undo)
    assert contents(after) <= contents(tree())
    check_that_it_happened(undo, rewound, tree())
