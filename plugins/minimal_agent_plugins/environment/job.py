"""One command's processes, which cannot outlive this one."""

import asyncio
import ctypes
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from minimal_agent.plugins import off_loop

from . import reaper
from .capture import Capture

# The leader of the command's session. While it lives, no other process can be given the session's id.
# Its stdin is a socket to us. It reports the exit status there, and a watcher waits there for a line
# that dismisses it. If the socket closes instead, we have died, and the watcher kills the session.
# It starts on our word, since whatever confines it may have to finish first.
_LEADER = """
read -r _ || exit
exec 3<&0 <"$1"
trap '' HUP INT TERM
(read -r _ <&3 || { cd /; "$2" -P "$3" $$; kill -KILL 0; }) >/dev/null 2>&1 &
trap : HUP INT TERM
shift 3
(exec "$@") 3<&-
set -- $?
exec >/dev/null 2>&1
trap '' PIPE
echo "$1 $!" >&3
until wait; do :; done
"""
# How long output may trail the exit, as it does through `> >(tee log)`.
_TRAILING_SECONDS = 0.1
_CHUNK = 256 * 1024
_MFD_CLOEXEC = 1


def _scratch_file() -> IO[bytes]:
    if sys.platform == "linux":  # under Landlock, a file in /tmp could not be opened again
        # A Python built for an old C library, as conda's is, has no os.memfd_create.
        file = ctypes.CDLL(None, use_errno=True).memfd_create(b"stdin", _MFD_CLOEXEC)
        if file < 0:
            raise OSError(number := ctypes.get_errno(), os.strerror(number))
        return os.fdopen(file, "w+b")
    return tempfile.TemporaryFile()


class _Pipe:
    """Copies a pipe into a capture. Later it discards, so that a background job can go on writing."""

    def __init__(self, capture: Capture) -> None:
        self._capture: Capture | None = capture
        self._loop = asyncio.get_running_loop()
        self._pause: asyncio.TimerHandle | None = None
        self.ended = self._loop.create_future()
        self._reading, self.writing = os.pipe()
        os.set_blocking(self._reading, False)
        self._listen()

    def _listen(self) -> None:
        self._loop.add_reader(self._reading, self._pump)

    def _pump(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self._reading, _CHUNK)
            if data and self._capture:
                self._capture.write(data)
                return
            self._loop.remove_reader(self._reading)
            if data:  # slowly, or `yes &` would keep the event loop busy
                self._pause = self._loop.call_later(0.02, self._listen)
            else:
                self.ended.set_result(None)

    def detach(self) -> None:
        if self._capture and not self.ended.done():
            self._pump()
        self._capture = None

    def close(self) -> None:
        self.detach()
        if self._pause:
            self._pause.cancel()
        self._loop.remove_reader(self._reading)
        os.close(self._reading)


class Job:
    def __init__(self, stdout: Capture, stderr: Capture | None) -> None:
        self._pipes = [_Pipe(capture) for capture in (stdout, stderr) if capture]
        self._control, self._far_end = socket.socketpair()
        self._control.setblocking(False)
        self._leader: subprocess.Popen[bytes] | None = None
        self._watcher: int | None = None
        self._unstarted = [pipe.writing for pipe in self._pipes]
        self.merges_streams = stderr is None
        self.status: int | None = None
        """None until the command has returned."""
        self.cleanups: list[Callable[[], object]] = []
        """Called in order once its processes are gone, however it ended. They block."""

    def start(self, argv: Sequence[str], cwd: Path, variables: Mapping[str, str], stdin: bytes) -> None:
        """Blocks."""
        with ExitStack() as ours, self._far_end:
            while self._unstarted:
                ours.callback(os.close, self._unstarted.pop())
            source, passed = os.devnull, []
            if stdin:
                file = ours.enter_context(_scratch_file())
                file.write(stdin)
                file.seek(0)
                source, passed = f"/dev/fd/{file.fileno()}", [file.fileno()]
            self._leader = subprocess.Popen(
                ["/bin/sh", "-c", _LEADER, "sh", source, sys.executable, reaper.__file__, *argv],
                stdin=self._far_end.fileno(),
                stdout=self._pipes[0].writing,
                stderr=self._pipes[-1].writing,
                pass_fds=passed,
                cwd=cwd,
                env=variables,
                start_new_session=True,
            )

    async def wait(self, timeout: float) -> int | None:
        self._control.send(b"\n")
        try:
            async with asyncio.timeout(timeout):
                report = await asyncio.get_running_loop().sock_recv(self._control, 64)
        except TimeoutError:
            return None
        if not report:  # the command killed its whole group, or the session was closed
            return 128 + 9
        self.status, self._watcher = map(int, report.split())
        await asyncio.wait([pipe.ended for pipe in self._pipes], timeout=_TRAILING_SECONDS)
        for pipe in self._pipes:
            pipe.detach()
        return self.status

    def in_background(self) -> bool:
        """Whether the command has returned and left something running. Blocks."""
        if self._leader is None or self._watcher is None:
            return False
        return bool(reaper.members(self._leader.pid) - {self._leader.pid, self._watcher})

    def _stop(self) -> None:
        """Kill whatever is left, and collect the leader. Blocks, and may be called again."""
        if self._leader is None or self._leader.returncode is not None:
            return
        if self._watcher and not self.in_background():
            # Dismissed, the watcher is collected by the leader and leaves no zombie in a container.
            with suppress(OSError, subprocess.TimeoutExpired):
                self._control.send(b"\n")
                self._leader.wait(1)
                return
        reaper.kill(self._leader.pid)
        self._leader.wait()

    def _finish(self) -> None:
        self._stop()
        for cleanup in self.cleanups:
            cleanup()

    async def end(self) -> None:
        try:
            await off_loop(self._finish)
        finally:
            while self._unstarted:
                os.close(self._unstarted.pop())
            self._far_end.close()
            self._control.close()
            while self._pipes:
                self._pipes.pop().close()
