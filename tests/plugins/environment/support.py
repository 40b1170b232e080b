"""Ways to call the file and shell tools, and to watch the processes that they start."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from minimal_agent import Agent, Message, SessionManager
from minimal_agent.llm import ToolCall
from minimal_agent.testing import Reply, call
from minimal_agent.tools import ToolContext, dispatch
from minimal_agent.tools.builtin import EditFile, Glob, Grep, ReadFile, RunShell, WriteFile
from tests.support import until


def all_tools(root=None):
    return [kind(workspace_root=root) for kind in (ReadFile, WriteFile, EditFile, Glob, Grep, RunShell)]


class Tools:
    def __init__(self, root):
        root.mkdir(exist_ok=True)
        self.root = root
        self.asked = []
        self.by_name = {tool.name: tool for tool in all_tools(root)}
        self.ctx = ToolContext(permission_callback=self._allow)

    def _allow(self, name, description):
        self.asked.append(description)
        return True

    async def __call__(self, name, **arguments):
        request = ToolCall(id="call", name=name, arguments=arguments)
        message, self.parts = await dispatch(request, self.by_name, self.ctx)
        return message.content

    def put(self, path, content=""):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    async def read(self, path, **more):
        return await self("read_file", file_path=str(path), **more)

    async def write(self, path, content):
        return await self("write_file", file_path=str(path), content=content)

    async def edit(self, path, old, new):
        return await self("edit_file", file_path=str(path), old_string=old, new_string=new)

    async def glob(self, pattern, **more):
        return await self("glob", pattern=pattern, **more)

    async def grep(self, pattern, **more):
        return await self("grep", pattern=pattern, **more)

    async def shell(self, command, **more):
        return await self("run_shell", command=command, **more)


class Chat:
    """A recorded session of an agent whose model is told which calls to make."""

    def __init__(self, model, agent, session):
        self.model, self.agent, self.session = model, agent, session

    @classmethod
    async def start(cls, model, root, *, resume=None, beside=None, records=None):
        """`beside` shares that chat's agent and tools. `resume` loads that chat's session from disk."""
        manager = SessionManager(base_dir=records or root.parent / "records")
        agent = Agent(model.llm(), all_tools(), workspace_root=root, session_manager=manager)
        agent = beside.agent if beside else agent
        session = await (agent.load_session(resume.session.session_id) if resume else agent.create_session())
        return cls(model, agent, session)

    async def run(self, allow=True):
        self.session.context.add(Message(role="user", content="go"))
        async for _ in self.agent.run(self.session.context, permission_callback=lambda *_: allow):
            pass

    async def results(self, *calls, allow=True):
        """What the model reads after making these calls in one reply."""
        self.model.add(Reply(calls=calls), "done")
        await self.run(allow)
        return [each["content"] for each in self.model.requests[-1]["messages"][-len(calls) :]]

    async def shell(self, command):
        return (await self.results(call("run_shell", command=command)))[0]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return pid is not None and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


async def pids_in(file, count):
    await until(lambda: file.exists() and file.read_text().count("\n") >= count)
    return [as_we_know_it(pid) for pid in file.read_text().split()]


def as_we_know_it(pid):
    """A sandbox numbers its own processes. Each test has its own home, which tells whose they are."""
    if sys.platform != "linux":
        return int(pid)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            if re.search(rf"NSpid:.*\t{pid}\n", status) and process.environ().get("HOME") == str(Path.home()):
                return process.pid
    return None


async def all_die(pids):
    assert pids
    await until(lambda: not any(map(alive, pids)))
