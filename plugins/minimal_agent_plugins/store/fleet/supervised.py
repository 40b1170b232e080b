"""Starts a program under `supervisor.py`, and passes signals on to it."""

import json
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any


class SupervisedProcess:
    """A program that ends when this process does. Ctrl-C does not reach it, so its starter sets the order."""

    def __init__(
        self,
        command: Sequence[str],
        stop: signal.Signals,
        *,
        output: IO[bytes] | None = None,
        env: dict[str, str] | None = None,
        **options: Any,
    ) -> None:
        order = json.dumps([stop, {"args": command, **options}])
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")), order],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=env,
            pass_fds=options.get("pass_fds", ()),
            start_new_session=True,
        )

    @property
    def status(self) -> int | None:
        """None while it runs."""
        return self._supervisor.poll()

    def send(self, number: signal.Signals) -> None:
        assert self._supervisor.stdin
        with suppress(BrokenPipeError):
            self._supervisor.stdin.write(b"%d\n" % number)

    def stop(self) -> None:
        assert self._supervisor.stdin
        self._supervisor.stdin.close()
        self._supervisor.wait()

    def wait(self) -> None:
        """For it to end by itself."""
        self._supervisor.wait()
        self.stop()
