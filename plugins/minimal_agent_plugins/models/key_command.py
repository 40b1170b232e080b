"""`api_key_command`: a program whose output is the key."""

import re
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from minimal_agent.llm import CredentialError, UnreachableError

WAIT_SECONDS = 30
KEEP_SECONDS = 300


class KeyCommand:
    """An `api_key` function. Errors leave out the arguments and the output, which may hold secrets."""

    def __init__(self, command: Sequence[str]) -> None:
        self.source = f"the api_key_command {Path(command[0].partition(' ')[0]).name!r}"
        self._command = command
        self._lock = threading.Lock()
        self._key, self._good_until = "", 0.0

    def __call__(self) -> str:
        with self._lock:  # calls that start together share one run
            if time.time() >= self._good_until:  # the monotonic clock stops while a laptop sleeps
                self._key = self._run()
                self._good_until = time.time() + KEEP_SECONDS
            return self._key

    def forget(self) -> None:
        self._good_until = 0.0

    def _run(self) -> str:
        import subprocess

        failed = f"No key came from {self.source}"
        program, *arguments = self._command
        try:
            process = subprocess.Popen(
                [Path(program).expanduser() if program.startswith("~") else program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=Path.home(),  # so that a cloned workspace cannot supply the script
            )
        except OSError as error:
            raise CredentialError(
                f"{failed}: {error.strerror}. Give the program and each argument as items of a list."
            ) from None
        with process:
            try:
                printed, _ = process.communicate(timeout=WAIT_SECONDS)
            except subprocess.TimeoutExpired:
                raise UnreachableError(
                    f"{failed} in {WAIT_SECONDS} s. Try it by itself to see why."
                ) from None
            finally:
                if process.returncode is None:
                    _kill_tree(process.pid)
        if process.returncode:
            raise CredentialError(f"{failed}: exit status {process.returncode}. Try it by itself to see why.")
        key = printed.decode("utf-8-sig", "replace").strip()
        if not re.fullmatch(r"[!-~]+", key):
            raise CredentialError(f"{failed}. It must print the key alone: one word of ASCII.")
        return key


def _kill_tree(pid: int) -> None:
    """It has no process group of its own, since that could not ask for a passphrase on the terminal."""
    import psutil

    top = psutil.Process(pid)
    for each in [top, *top.children(recursive=True)]:
        with suppress(psutil.Error):
            each.kill()
