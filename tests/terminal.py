"""The real command on a pseudo-terminal, read through a terminal emulator."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time

import pyte
import pytest


class Terminal:
    def __init__(self, env, *args):
        self.fd, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 150, 90, 0, 0))
        self.screen, self.raw = pyte.Screen(90, 150), b""
        self.stream = pyte.ByteStream(self.screen)
        inherited = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES", "NO_COLOR")}
        self.process = subprocess.Popen(
            [sys.executable, "-m", "minimal_agent", *args],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=inherited | env | {"TERM": "xterm-256color"},
            start_new_session=True,
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def see(self, wanted, after=""):
        deadline = time.monotonic() + 30
        while after not in self.text or wanted not in self.text[self.text.find(after) :]:
            assert time.monotonic() < deadline, f"No {wanted!r} in:\n{self.text}"
            if select.select([self.fd], [], [], 0.1)[0]:
                try:
                    data = os.read(self.fd, 65536)
                except OSError:
                    pytest.fail(f"It ended with no {wanted!r} in:\n{self.text}")
                self.raw += data
                self.stream.feed(data)
