"""Runs the manual's examples.

A page's ```python blocks make one program, run in an empty workspace against a scripted model.
Top-level `await` works. A comment on the line before a block changes what happens to it:

    <!-- not run -->                             leave it out
    <!-- file: PATH -->                          write it (in any language) to PATH instead
    <!-- model: "text", call("tool", a=1) -->    the model's replies to it; otherwise it says "Done."
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from minimal_agent import testing
from minimal_agent_plugins.models.api import DEFAULT_MODEL

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:^<!-- (.*?) -->\n)?^(`{3,})(\w*)\n((?s:.*?))^\2$", re.MULTILINE)
RUNNER = """
import ast, asyncio, sys
source = open(sys.argv[1], encoding="utf-8").read()
code = compile(source, sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
sys.path.insert(0, "")
if waiting := eval(code, globals()):
    asyncio.run(waiting)
"""


def runnable(page):
    return any(kind == "python" and note != "not run" for note, _, kind, _ in BLOCK.findall(page.read_text()))


@pytest.mark.parametrize("page", [*filter(runnable, PAGES)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    program, replies = [], []
    for note, _, kind, body in BLOCK.findall(page.read_text()):
        if note.startswith("file: "):
            path = Path(note.removeprefix("file: "))
            program.append(
                f"import pathlib; pathlib.Path({str(path.parent)!r}).mkdir(parents=True, exist_ok=True)"
            )
            program.append(f"pathlib.Path({str(path)!r}).write_text({body!r})")
        elif kind == "python" and note != "not run":
            program.append(body)
            if note.startswith("model: "):
                replies += eval(f"[{note.removeprefix('model: ')}]", dict(vars(testing)))
    (tmp_path / "page.py").write_text("\n".join(program), encoding="utf-8")
    with testing.ModelServer(lambda _: replies.pop(0) if replies else "Done.") as model:
        # No LLM_BACKEND, so that the address serves whichever backend an example names.
        env = os.environ | {"LLM_BACKEND_BASE_URL": model.url, "LLM_BACKEND_API_KEY": "test"}
        done = subprocess.run(
            [sys.executable, "-c", RUNNER, tmp_path / "page.py"], env=env, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    assert not replies


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_examples_name_the_default_model_and_the_source_names_it_once():
    examples = {page.name: "".join(body for *_, body in BLOCK.findall(page.read_text())) for page in PAGES}
    examples[".env.example"] = (ROOT / ".env.example").read_text()
    named = {(page, name) for page, text in examples.items() for name in re.findall(r"gpt-[\w.-]+", text)}
    # That page shows two classes side by side.
    assert {each for each in named if each[1] != DEFAULT_MODEL} == {("models.md", "gpt-6.1-terra")}
    sources = [path for folder in ("core", "plugins") for path in (ROOT / folder).rglob("*.py")]
    assert [path.name for path in sources if f'= "{DEFAULT_MODEL}"' in path.read_text()] == ["environment.py"]
