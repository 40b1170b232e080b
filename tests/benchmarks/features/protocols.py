"""The other front ends. Each is timed on a turn of some steps, and then a hundred words for each."""

import asyncio
import hashlib
import hmac
import os
import pty
import subprocess
import termios
import uuid
from pathlib import Path

import acp
import mcp

from . import inputs
from .interfaces import COMMAND
from .job import Job, feature
from .turns import TASK, reads

LAST_WORD = "Finis"
BRACKETED_PASTE_ON = "\x1b[?2004h"  # which the prompt sends as it opens
SECRET = "a secret of enough bytes"


def job(steps, **ways):
    return Job(LAST_WORD, replies=[*reads(steps), " ".join([*inputs.words(steps * 100), LAST_WORD])], **ways)


def read_until(terminal, text):
    shown = ""
    while text not in shown:
        shown = shown[-100:] + os.read(terminal, 1 << 16).decode(errors="replace")
    return shown


@feature("The terminal chat", 10, "steps", ("cli",))
def terminal(size):
    def talk():
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(ours, (40, 100))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with subprocess.Popen([COMMAND, "chat"], env=os.environ | {"TERM": "xterm"}, **streams) as chat:
            os.close(theirs)
            read_until(ours, BRACKETED_PASTE_ON)
            os.write(ours, f"{TASK}\r".encode())
            shown = read_until(ours, LAST_WORD)
            chat.terminate()
            os.close(ours)
        return shown

    return job(size, cli=talk)


class Editor:
    text = ""

    async def session_update(self, session_id, update, **_):
        if update.session_update == "agent_message_chunk":
            self.text += update.content.text


@feature("An editor, over ACP", 10, "steps", ("cli",))
def editor(size):
    async def talk():
        editor = Editor()
        async with acp.spawn_agent_process(editor, COMMAND, "acp", env=dict(os.environ)) as (agent, _):
            await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
            session = await agent.new_session(cwd=str(Path.cwd()), mcp_servers=[])
            await agent.prompt(session_id=session.session_id, prompt=[acp.schema.TextContentBlock(text=TASK)])
        return editor.text

    return job(size, cli=lambda: asyncio.run(talk()))


@feature("`mcp serve`", 10, "steps", ("cli",))
def mcp_server(size):
    async def talk():
        server = mcp.StdioServerParameters(command=COMMAND, args=["mcp", "serve"], env=dict(os.environ))
        async with mcp.Client(server) as client:
            return str(await client.call_tool("default", {"task": TASK}))

    return job(size, cli=lambda: asyncio.run(talk()))


@feature("A2A", 10, "steps", ("http",))
def a2a(size):
    parts = [{"kind": "text", "text": TASK}]
    message = {"kind": "message", "role": "user", "messageId": str(uuid.uuid4()), "parts": parts}
    body = {"jsonrpc": "2.0", "id": 1, "method": "message/stream", "params": {"message": message}}
    return job(size, http=lambda client: client.post("/a2a/default", json=body).text)


@feature("AG-UI", 10, "steps", ("http",))
def ag_ui(size):
    body = {"threadId": f"t{size}", "runId": "r", "messages": [{"id": "m", "role": "user", "content": TASK}]}
    return job(size, http=lambda client: client.post("/ag-ui/default", json=body).text)


WEBHOOK = {"name": "ci", "secret": SECRET, "scheme": "github", "per_hour": 1000}
RULE = {"on": "webhook_received", "push": "Build {{ body.build }} ended.", "wake": False}


@feature("Webhooks", 10, "deliveries", ("http",), triggers={"webhooks": [WEBHOOK]}, hooks={"rules": [RULE]})
def webhooks(size):
    def deliver(client, number):
        body = b'{"build": "%d-%d"}' % (size, number)
        signature = hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()
        headers = {"x-hub-signature-256": f"sha256={signature}", "content-type": "application/json"}
        return client.post("/webhooks/ci", content=body, headers=headers).status_code

    return Job("{202}", http=lambda client: str({deliver(client, number) for number in range(size)}))
