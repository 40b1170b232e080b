"""Runs the manual's examples, and checks its links.

A page's ```python blocks run one after another as one program, in an empty workspace, against a scripted
model. Top-level `await` works. A block after "Save this as `PATH`:" is also written to that file. A comment
on the line before a block changes what happens to it:

    <!-- not run -->                             leave it out
    <!-- file: PATH -->                          write it (in any language) to PATH instead
    <!-- model: "text", call("tool", a=1) -->    the model's replies to it; otherwise it says "Done."
"""

import json
import os
import re
import subprocess
import sys
import tomllib
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from minimal_agent import testing
from minimal_agent.audit import reconstruct_call, session_runs, verify_session
from minimal_agent_plugins.models.api import DEFAULT_MODEL

ROOT = Path(__file__).parent.parent
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", *MANUAL]
BLOCK = re.compile(r"(?:^<!-- (.*?) -->\n)?^(`{3,})(\w*)\n((?s:.*?))^\2$", re.MULTILINE)
SAVED = re.compile(r"Save\s+this\s+as\s+`(\S+)`:\n\n(?:<!--.*\n)?```\w+\n((?s:.*?))^```$", re.MULTILINE)
RUNNER = """
import ast, asyncio, json, pathlib, sys
sys.path.insert(0, "")
with asyncio.Runner() as _runner:
    for _number, _source in enumerate(json.load(sys.stdin)):
        pathlib.Path(sys.argv[1]).write_text(str(_number))
        if _waiting := eval(compile(_source, f"block {_number}", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)):
            _runner.run(_waiting)
"""


def runnable(page):
    return any(kind == "python" and note != "not run" for note, _, kind, _ in BLOCK.findall(page.read_text()))


def writing(name, body):
    path = f"pathlib.Path({name!r})"
    return f"{path}.parent.mkdir(parents=True, exist_ok=True); {path}.write_text({body!r})"


def read_program(page):
    """Each block's source, and the model's replies to it."""
    text = page.read_text()
    program = [(writing(name, body), []) for name, body in SAVED.findall(text)]
    for note, _, kind, body in BLOCK.findall(text):
        if note.startswith("file: "):
            program.append((writing(note.removeprefix("file: "), body), []))
        elif kind == "python" and note != "not run":
            script = note.removeprefix("model: ") if note.startswith("model: ") else ""
            program.append((body, eval(f"[{script}]", dict(vars(testing)))))
    return program


@pytest.mark.parametrize("page", [*filter(runnable, PAGES)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    sources, scripts = zip(*read_program(page), strict=True)
    running = tmp_path / "running block"

    def reply(_):
        script = scripts[int(running.read_text())]
        return script.pop(0) if script else "Done."

    with testing.ModelServer(reply) as model:
        # No LLM_BACKEND, so that the address serves whichever backend an example names.
        env = os.environ | {"LLM_BACKEND_BASE_URL": model.url, "LLM_BACKEND_API_KEY": "test"}
        command = [sys.executable, "-c", RUNNER, running]
        done = subprocess.run(command, input=json.dumps(sources), env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stderr}\nin:\n{sources[int(running.read_text())]}"
    assert not any(scripts)


def test_the_readmes_program_has_ten_lines_and_is_on_the_record(model):
    program = dict(SAVED.findall(PAGES[0].read_text()))["stock.py"]
    assert len([line for line in program.splitlines() if line]) == 10
    model.add(testing.call("stock", part="M4 bolts"), "Done.")
    subprocess.run([sys.executable, "-c", program], env=os.environ | model.env, check=True)
    assert "Use one of: M4 bolt" in model.requests[-1]["messages"][-1]["content"]
    [session] = Path(".minimal_agent/sessions").glob("2*")
    assert verify_session(session).ok
    [run] = session_runs(session)
    assert [json.loads(reconstruct_call(session, call.call_id).body) for call in run.calls] == model.requests


@cache
def outline(page):
    """A page's anchors, as GitHub makes them, and the targets of its links and images."""
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(page.read_text())
    titles = [text.content for mark, text in pairwise(tokens) if mark.type == "heading_open"]
    anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    inline = [child for token in tokens for child in token.children or ()]
    return anchors, [target for each in inline if (target := each.attrGet("href") or each.attrGet("src"))]


def leads_somewhere(page, target):
    name, _, anchor = target.partition("#")
    path = (page.parent / name).resolve() if name else page
    return path.exists() and (not anchor or anchor in outline(path)[0])


LINKING = [*ROOT.glob("*.md"), *MANUAL, *ROOT.glob("contrib/*/README.md")]


@pytest.mark.parametrize("page", sorted(LINKING), ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_their_anchors_lead_somewhere(page):
    targets = [target for target in outline(page)[1] if not re.match("https?:", target)]
    assert [target for target in targets if not leads_somewhere(page, target)] == []


def test_every_page_is_once_in_the_navigation_and_on_the_home_page():
    home = ROOT / "docs/index.md"
    groups = tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"][1:]
    listed = [name for group in groups for names in group.values() for name in names]
    assert sorted(listed) == sorted(page.name for page in MANUAL if page != home)
    assert [name for name in listed if name not in outline(home)[1]] == []


def test_the_examples_name_the_default_model_and_the_source_names_it_once():
    examples = {page.name: "".join(body for *_, body in BLOCK.findall(page.read_text())) for page in PAGES}
    examples[".env.example"] = (ROOT / ".env.example").read_text()
    named = {(page, name) for page, text in examples.items() for name in re.findall(r"gpt-[\w.-]+", text)}
    # That page shows two classes side by side.
    assert {each for each in named if each[1] != DEFAULT_MODEL} == {("models.md", "gpt-6.1-terra")}
    sources = [path for folder in ("core", "plugins") for path in (ROOT / folder).rglob("*.py")]
    assert [path.name for path in sources if f'= "{DEFAULT_MODEL}"' in path.read_text()] == ["environment.py"]
