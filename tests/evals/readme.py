"""Follow the README and the manual's three paths, with no key: `python -m tests.evals.readme`.

Each page gets a new home folder, and installs HEAD from a clone, a wheel or a git URL. With the last two, it
starts in an empty folder. Each line of an `sh` block is run, and must succeed and print whatever its comment
has in double quotes.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import click
from playwright.sync_api import expect, sync_playwright

from tests.evals.question import mentions

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "docs/embedding.md", "docs/coding.md", "docs/plugins.md"]
SOURCES = ["clone", "wheel", "git"]
BLOCK = re.compile(r"(?:Save\s+this\s+as\s+`(\S+)`[^`]*)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINE = re.compile(r"^([^#\n]+?)(?:\s+# (.*))?$", re.MULTILINE)
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
REPLY_MILLISECONDS = 1_800_000


@dataclass
class Step:
    command: str
    comment: str

    @property
    def expected(self):
        return re.findall(r'"(.*?)"', self.comment)


def read_steps(page):
    """Its commands but for the test suite's. A file that it says to save becomes a command too."""
    steps = []
    for name, language, body in BLOCK.findall(page):
        if name:
            steps.append(Step(f"cat > {name} <<'END'\n{body}END", ""))
        elif language == "sh":
            steps += [Step(*found) for found in LINE.findall(body) if not found[0].endswith("bin/tox")]
    return steps


def prepare(source, home):
    """The folder to start in, and what to install in place of `.[extras]`, with `{}` for the extras."""
    clone, empty = home / "clone", home / "empty"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    if source == "clone":
        return clone, ".[{}]"
    empty.mkdir()
    if source == "git":
        # An older pip refuses an address with no host.
        return empty, f"minimal-agent[{{}}] @ git+file://localhost{clone}"
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home], cwd=clone, check=True
    )
    shutil.rmtree(clone)
    [wheel] = home.glob("*.whl")
    return empty, f"{wheel}[{{}}]"


def new_user(home):
    """The environment of someone with no key and no settings. Models and packages stay cached."""
    ours = re.compile(r"LLM_|MINIMAL_AGENT_(?!LOCAL__)|SESSIONS_DIR|PYTHONPATH|.*_API_KEY|ANTHROPIC_|OPENAI_")
    env = {name: value for name, value in os.environ.items() if not ours.match(name)}
    env.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    env.setdefault("PIP_CACHE_DIR", str(Path.home() / ".cache/pip"))
    return env | {"HOME": str(home)}


def run(command, env, folder):
    """What it printed as its answer, and on stderr."""
    keyboard, terminal = os.openpty()
    # Only the rewind should ask. Any other question meets the end of the input.
    os.write(keyboard, b"y\n" if " rewind " in command else b"\x04")
    try:
        done = subprocess.run(
            ["bash", "-c", command], cwd=folder, env=env, stdin=terminal, capture_output=True, text=True
        )
    finally:
        os.close(keyboard)
        os.close(terminal)
    if done.returncode:
        raise click.ClickException(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    # pip lists every package that it installs, and a name among them is no answer.
    return re.sub(r"(?s).*^Successfully installed .*?\n", "", done.stdout, flags=re.MULTILINE), done.stderr


def chat_in_a_browser(step, setup, env, folder):
    """The page's text, once it has answered what the comment says to type."""
    [message] = re.findall(r"`(.*?)`", step.comment)
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        ["bash", "-c", f"{setup}exec {step.command}"], cwd=folder, env=env, **output
    ) as server:
        try:
            links = (link for line in server.stdout for link in re.findall(r"http://\S+token=\S+", line))
            link = next(links, None)
            if link is None:
                raise click.ClickException(f"{step.command} ended without a link.")
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(
                    executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
                )
                page = browser.new_page()
                page.goto(link, timeout=REPLY_MILLISECONDS)
                page.get_by_role("textbox", name="Message").fill(message)
                page.keyboard.press("Enter")
                stop = page.get_by_role("button", name="Stop")
                expect(stop).to_be_visible(timeout=REPLY_MILLISECONDS)
                expect(stop).to_be_hidden(timeout=REPLY_MILLISECONDS)
                return "\n".join(page.locator(".tool, .prose").all_inner_texts())
        finally:
            server.terminate()


def follow(page, source, home):
    """Takes a page's steps, and returns how many gave a wrong answer."""
    folder, requirement = prepare(source, home)
    env, session, failures = new_user(home), "ID", 0
    setup = ""  # each step has a shell of its own, so it repeats the `cd` and `source` lines so far
    for step in read_steps((ROOT / page).read_text()):
        began = time.monotonic()
        command = re.sub(r"\bID\b", session, step.command)
        if extras := re.search(r'pip install "(\.\[(.*?)\])"', command):
            command = command.replace(extras[1], requirement.format(extras[2]))
        if command == "minimal-agent serve":
            answer = chat_in_a_browser(step, setup, env, folder)
        else:
            answer, notes = run(setup + command, env, folder)
            session = [session, *re.findall(r"session (\S+)$", notes)][-1]
        if command.startswith(("cd ", "source ")):
            setup += f"{command} && "
        is_right = mentions(" ".join(answer.split()), step.expected)
        # A call that the model only wrote out may hold the right words, but is no answer.
        is_right = is_right and '"arguments"' not in answer
        failures += not is_right
        verdict = "pass" if is_right else "FAIL"
        click.echo(f"{verdict} {time.monotonic() - began:5.0f} s  {command.splitlines()[0]}")
        if answer:
            click.echo(f"{'':14}{answer[-400:]!r}")
    return failures


@click.command(help=__doc__)
@click.option("--page", "pages", multiple=True, type=click.Choice(PAGES), default=PAGES)
@click.option("--source", "sources", multiple=True, type=click.Choice(SOURCES), default=SOURCES)
def main(pages, sources):
    failures = 0
    for source, page in product(sources, pages):
        click.echo(f"\n{page}, from {source}")
        with tempfile.TemporaryDirectory() as home:
            failures += follow(page, source, Path(home))
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
