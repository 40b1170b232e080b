"""Finds and kills the processes of one command.

This file also runs as a script, once the process that started the command has died.
"""

import os
import signal
import sys
from contextlib import suppress

import psutil


def members(leader: int) -> set[int]:
    """The processes in a leader's session. That is more than its group, which `timeout` leaves."""
    found = set()
    for pid in psutil.pids():
        with suppress(OSError):
            if pid and os.getsid(pid) == leader:
                found.add(pid)
    return found


def kill(leader: int) -> None:
    """Kill a session and its descendants. They are stopped first, so that none forks out of reach."""
    seen = {os.getpid()}
    while fresh := (members(leader) | _children(seen - {os.getpid()})) - seen:
        seen |= fresh
        _signal(fresh, signal.SIGSTOP)
    _signal(seen - {os.getpid()}, signal.SIGKILL)


def _children(parents: set[int]) -> set[int]:
    found = set()
    for pid in psutil.pids() if parents else ():
        with suppress(psutil.Error):
            if psutil.Process(pid).ppid() in parents:
                found.add(pid)
    return found


def _signal(pids: set[int], number: int) -> None:
    for pid in sorted(pids):  # parents first, or a shell would report its jobs as stopped
        with suppress(OSError):
            os.kill(pid, number)


if __name__ == "__main__":
    kill(int(sys.argv[1]))
