"""`!command`: the person's own command, which runs as it would in another terminal of theirs."""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress

from minimal_agent.errors import scrub_credentials
from minimal_agent.live import LiveSession
from minimal_agent_plugins._shared.secret_names import looks_secret
from minimal_agent_plugins.environment.api import Capture, Environment, secrets_in

HEADER = "[The user ran this command themselves, outside the sandbox]\n$ "
MAX_OUTPUT = 30_000
MIN_SECRET = 8
"""A shorter value would garble ordinary output."""
_NO_TERMINAL = {"GIT_EDITOR": "false"}


class OwnCommand(asyncio.SubprocessProtocol):
    def __init__(self, live: LiveSession, command: str) -> None:
        self.command = command
        self.output = Capture(MAX_OUTPUT)
        self.ending = "stopped"
        self._live = live
        self._done, self._exited, self._drained = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output.write(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._drained.set()

    def process_exited(self) -> None:
        self._exited.set()
        self._done.set()

    def stop(self) -> None:
        self._done.set()

    async def run(self) -> None:
        process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            os.environ.get("SHELL") or "/bin/sh",
            "-c",
            self.command,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            cwd=self._live.session.view.workspace_root,
            env=os.environ | _NO_TERMINAL,
            start_new_session=True,  # so that it cannot reach this terminal
        )
        try:
            await self._done.wait()
            if self._exited.is_set():
                self.ending = f"exit status {process.get_returncode()}"
                await _briefly(self._drained)  # what it left in the background may keep the pipe open
        finally:
            if not self._exited.is_set():
                for number in (signal.SIGTERM, signal.SIGKILL):  # the first lets git remove its locks
                    with suppress(OSError):
                        os.killpg(process.get_pid(), number)
                    await _briefly(self._drained)
                await _briefly(self._exited)
            process.close()

    async def for_the_model(self) -> str:
        """The command and its output, without known secrets or what is shaped like a credential."""
        session, output = self._live.session, self.output
        environment = await session.provide(Environment)  # type: ignore[type-abstract]
        if session.view.workspace_root:
            output.secrets = await secrets_in(environment, session.view.workspace_root)
        values = (value for name, value in os.environ.items() if name != "PWD" and looks_secret(name, value))
        output.secrets = {*output.secrets, *(os.fsencode(each) for each in values if len(each) >= MIN_SECRET)}
        command = output.masked(os.fsencode(self.command)).decode(errors="replace")
        shown = [HEADER + command, output.text.rstrip(), f"[{self.ending}]"]
        return "\n".join(map(scrub_credentials, filter(None, shown)))


async def _briefly(event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), 0.5)
