"""Runs a program no longer than its starter lives, however that ends.

This file, run as a script, stands between the two. Its argument is the JSON of a stop signal and of `Popen`'s
arguments. Each line of its input is a signal to pass on, and the end of its input stops the program.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

STOP_SECONDS = 60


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
            [sys.executable, "-I", "-S", __file__, order],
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


def main() -> None:
    stop, arguments = json.loads(sys.argv[1])
    program = subprocess.Popen(**arguments, stdin=subprocess.DEVNULL)

    def obey() -> None:
        for line in sys.stdin:
            program.send_signal(int(line))
        program.send_signal(stop)
        try:
            program.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            program.kill()

    threading.Thread(target=obey, daemon=True).start()
    os._exit(program.wait() % 256)  # an orderly exit would wait for the reader


if __name__ == "__main__":
    main()
