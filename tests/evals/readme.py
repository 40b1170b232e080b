"""Follow the README in a fresh clone of HEAD, with no key: `python -m tests.evals.readme`.

Each line of an `sh` block is run, and must succeed and print whatever its comment has in double quotes.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import click
from playwright.sync_api import expect, sync_playwright

from tests.evals.question import mentions

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?:Save this as `(\S+)`[^`]*)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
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


def read_steps(readme):
    """The files that the README says to save, and its commands but for the test suite's."""
    files, steps = {}, []
    for name, language, body in BLOCK.findall(readme):
        if name:
            files[name] = body
        elif language == "sh":
            steps += [Step(*found) for found in LINE.findall(body) if not found[0].endswith("bin/tox")]
    return files, steps


def new_user(home, clone):
    """The environment of someone with no key and no settings. Models and packages stay cached."""
    ours = re.compile(r"LLM_|MINIMAL_AGENT_(?!LOCAL__)|SESSIONS_DIR|PYTHONPATH|.*_API_KEY|ANTHROPIC_|OPENAI_")
    env = {name: value for name, value in os.environ.items() if not ours.match(name)}
    env.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    env.setdefault("PIP_CACHE_DIR", str(Path.home() / ".cache/pip"))
    return env | {"HOME": str(home), "PATH": f"{clone}/.venv/bin:{env['PATH']}"}


def run(command, env, clone):
    """What it printed as its answer, and on stderr."""
    keyboard, terminal = os.openpty()
    # Only the rewind should ask. Any other question meets the end of the input.
    os.write(keyboard, b"y\n" if " rewind " in command else b"\x04")
    try:
        done = subprocess.run(
            ["bash", "-c", command], cwd=clone, env=env, stdin=terminal, capture_output=True, text=True
        )
    finally:
        os.close(keyboard)
        os.close(terminal)
    if done.returncode:
        raise click.ClickException(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    # pip lists every package that it installs, and a name among them is no answer.
    return re.sub(r"(?s).*^Successfully installed .*?\n", "", done.stdout, flags=re.MULTILINE), done.stderr


def chat_in_a_browser(step, env, clone):
    """The page's text, once it has answered what the comment says to type."""
    [message] = re.findall(r"`(.*?)`", step.comment)
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(["bash", "-c", f"exec {step.command}"], cwd=clone, env=env, **output) as server:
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


@click.command(help=__doc__)
def main():
    with tempfile.TemporaryDirectory() as home:
        clone = Path(home, "clone")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        files, steps = read_steps((clone / "README.md").read_text())
        for name, text in files.items():
            (clone / name).write_text(text)
        env, session, failures = new_user(home, clone), "ID", 0
        for step in steps:
            began = time.monotonic()
            if step.command == "minimal-agent serve":
                answer = chat_in_a_browser(step, env, clone)
            else:
                answer, notes = run(re.sub(r"\bID\b", session, step.command), env, clone)
                session = [session, *re.findall(r"session (\S+)$", notes)][-1]
            is_right = mentions(" ".join(answer.split()), step.expected)
            # A call that the model only wrote out may hold the right words, but is no answer.
            is_right = is_right and '"arguments"' not in answer
            failures += not is_right
            click.echo(f"{'pass' if is_right else 'FAIL'} {time.monotonic() - began:5.0f} s  {step.command}")
            click.echo(f"{'':14}{answer[-400:]!r}")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
