"""Features that work on stored sessions."""

import asyncio
import json
import os
import shutil
from collections import deque
from contextlib import chdir
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from minimal_agent import Agent
from minimal_agent.testing import ScriptedModel, call

from . import programs
from .inputs import RARE, tree
from .interfaces import command
from .job import Job, feature, write
from .model import SIDE_ANSWER, SIDE_TASK
from .turns import TASK, chat, reads, turn

SESSIONS = Path(".minimal_agent/sessions")
MESSAGES_IN_A_RUN = 20


@cache
def made(messages):
    """A workspace with one session of the coding agent, from real runs. The last was in the current one."""

    async def converse():
        calls, numbers = reads(50, 200), count(1)

        def reply(request):
            number = next(numbers)
            return calls[number % 50] if number % (MESSAGES_IN_A_RUN // 2) else f"Answer {number}."

        model = ScriptedModel(reply)
        model.requests = deque(maxlen=1)
        agent = Agent.from_config(llm=model.llm(settings={"context_window": 10_000_000}))
        async with await agent.create_session() as session:
            for number in range(messages // MESSAGES_IN_A_RUN):
                await agent.ask(f"Question {number}?", session=session)

    folder = TemporaryDirectory()
    with chdir(folder.name):
        asyncio.run(converse())
    # The model of those runs was in this process, which is far quicker. This one adopts the session.
    [source] = Path(folder.name, SESSIONS).glob("2*")
    moved = shutil.move(source, SESSIONS / source.name)
    assert SIDE_ANSWER in (said := command("run", "Go on.", "--session", source.name)), said
    shutil.move(moved, source)
    return folder


def stored(messages):
    """That session's folder, copied into the current workspace."""
    [source] = Path(made(messages).name, SESSIONS).glob("2*")
    return shutil.copytree(source, SESSIONS / source.name)


def get(address):
    return lambda client: client.get(address).text


@feature("Going on with a session", 2000, "messages")
def resume(size):
    session, job = stored(size).name, turn(finds=TASK)
    job.python, job.cli = (programs.ask, TASK, session), ["run", "Go on.", "--session", session]
    job.http = lambda client: chat(client, session=session)
    return job


@feature("Showing its runs", 2000, "messages")
def show(size):
    folder = stored(size)
    arguments, address = ["sessions", "show", folder.name], f"/api/sessions/{folder.name}/runs"
    return Job("completed", (programs.show, folder), arguments, get(address))


@feature("Opening it in the web chat", 2000, "messages", ("http",))
def open_in_page(size):
    return Job("Answer", http=get(f"/ui/sessions/{stored(size).name}/messages?before={size}"))


@feature("Verifying it", 2000, "messages", ("python", "cli"))
def verify(size):
    folder = stored(size)
    return Job('"ok": true', (programs.verify, folder), ["sessions", "verify", folder.name, "--json"])


@feature("Replaying it", 2000, "messages", ("python", "cli"))
def replay(size):
    folder = stored(size)
    return Job('"ok": true', (programs.replay_it, folder), ["sessions", "replay", folder.name, "--json"])


@feature("Exporting it", 2000, "messages")
def export(size):
    folder = stored(size)
    arguments, address = ["sessions", "export", folder.name], f"/ui/sessions/{folder.name}/export"
    return Job(f"Answer {size // 2}", (programs.export, folder), arguments, get(f"{address}?format=markdown"))


@feature("Forking it", 2000, "messages")
def fork(size):
    session = stored(size).name
    return Job(
        session[:6],  # the new id has the same month
        (programs.fork, session),
        ["sessions", "fork", session],
        lambda client: client.post(f"/api/sessions/{session}/fork", json={}).raise_for_status().text,
    )


def many(sessions):
    [source] = Path(made(MESSAGES_IN_A_RUN).name, SESSIONS).glob("2*")
    for number in range(sessions):
        if not (SESSIONS / f"copy-{number}").exists():
            shutil.copytree(source, SESSIONS / f"copy-{number}", copy_function=os.link)


@feature("Listing sessions", 200, "sessions")
def listing(size):
    many(size)
    return Job(f"copy-{size - 1}", (programs.list_sessions,), ["sessions", "list"], get("/api/sessions"))


@feature("A rewind", 1000, "files")
def rewind(size):
    changed = tree(size)
    read = call("read_file", file_path=str(changed))
    edit = call("edit_file", file_path=str(changed), old_string=RARE, new_string="plum")

    async def edit_it():
        agent = Agent.from_config(llm=ScriptedModel([read, edit, "Done."]).llm())
        async with await agent.create_session() as session:
            await agent.ask(TASK, session=session)
        return session.session_id

    session = asyncio.run(edit_it())
    return Job(
        changed.name,
        (programs.rewind, session),
        ["sessions", "rewind", session, "--to-run", "1", "--yes"],
        lambda client: client.post(f"/api/sessions/{session}/rewind", json={"to_run": 1}).text,
    )


@feature("An eval", 10, "cases", ("python", "cli"))
def evals(size):
    case = {"files": {"a.txt": "A"}, "expect": {"contains": SIDE_ANSWER}}
    cases = [{"name": f"case-{n}", "task": f"{SIDE_TASK} {n}", **case} for n in range(size)]
    write(path := f"evals{size}.yaml", json.dumps({"cases": cases}))
    return Job("passed True", (programs.run_eval, path), lambda: f"passed {_passed(path)}")


def _passed(path):
    return json.loads(command("eval", path, "--json"))["passed"]
