"""Landlock, which can only allow whole trees, and so cannot protect anything inside the workspace."""

import ctypes
import os
import stat
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from minimal_agent_plugins._shared.paths import within

from .. import reaper
from .plan import Backend, Launch, SandboxPlan

# From linux/landlock.h. The names in capitals are the versions of the interface that brought a feature.
TRUNCATE, TCP, SCOPES, UNIX, UDP = 3, 4, 6, 9, 10
_CREATE, _ADD, _RESTRICT = 444, 445, 446
_EXECUTE, _WRITE, _READ, _LIST, _TRUNCATE, _CONNECT_UNIX = 1, 2, 4, 8, 1 << 14, 1 << 16
_REPARENT = 1 << 13
_ON_FILES = _EXECUTE | _WRITE | _READ | _TRUNCATE | _CONNECT_UNIX
_CONNECT_TCP, _SEND_UDP, _BIND_TCP = 2, 8, 1
ABSTRACT_SOCKETS = 1
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/ptmx", "/dev/shm")


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_libc(), function)(*words)
    if result < 0:
        raise OSError(number := ctypes.get_errno(), f"Landlock: {os.strerror(number)}")
    return result


@cache
def version() -> int:
    with suppress(OSError):
        return _call("syscall", _CREATE, None, 0, 1) if sys.platform == "linux" else 0
    return 0


def rights_to_channels() -> int:
    """What it takes to write a pipe or connect to a socket. Unless named, moving files is refused."""
    return _WRITE | _REPARENT | (_CONNECT_UNIX if version() >= UNIX else 0)


class Landlock(Backend):
    name = "landlock"
    complete = False
    mounts = False

    @staticmethod
    def missing() -> str | None:
        return None if version() >= TRUNCATE else "it needs Linux 6.2 or later, with Landlock enabled"

    @staticmethod
    def describe() -> str:
        since = {"TCP": TCP, "UDP": UDP, "the host's unix sockets": UNIX}
        gaps = "".join(f", can use {what}" for what, needed in since.items() if version() < needed)
        return (
            "commands write only the workspace and cannot read your other files. But they can read the "
            f"workspace's secrets and session records{gaps}, and can change its settings and git hooks"
        )

    def launch(self, plan: SandboxPlan) -> Launch:
        return Launch([], plan.temp, partial(_from_a_thread, plan))


def _from_a_thread(plan: SandboxPlan, start: Callable[[], object]) -> object:
    """Landlock binds one thread and its children, which saves starting an interpreter for each command."""

    def work() -> tuple[object, int]:
        _confine(plan)
        return start(), threading.get_native_id()

    with ThreadPoolExecutor(1) as pool:
        result, thread = pool.submit(work).result()
    # The command could read our memory through a thread that shares its confinement.
    while Path(f"/proc/self/task/{thread}").exists():
        time.sleep(0.0001)
    return result


def _confine(plan: SandboxPlan) -> None:
    everything = (1 << 15) - 1 | (_CONNECT_UNIX if version() >= UNIX else 0)
    rights = dict.fromkeys(plan.readable, _LIST)
    # The job's watcher is confined too, and needs /proc and its script.
    for top in (*plan.readable, "/proc", reaper.__file__):
        rights.update(dict.fromkeys(_around(top, plan.covering.protected.hidden), _EXECUTE | _READ | _LIST))
    rights.update(dict.fromkeys((*plan.writable, plan.temp, *_DEVICES), everything))
    network = (_BIND_TCP | _CONNECT_TCP if version() >= TCP else 0) | (_SEND_UDP if version() >= UDP else 0)
    _restrict(everything, 0 if plan.network else network, rights)
    # Root's capabilities would let it read other processes' variables all the same.
    _call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def _around(top: str, hidden: set[str]) -> Iterator[str]:
    """The largest trees below `top` that hold nothing hidden."""
    inside = {path for path in hidden if within(path, top)}
    if not inside:
        yield top
    elif top not in inside:
        with suppress(OSError), os.scandir(top) as entries:
            for entry in entries:
                if not entry.is_symlink():
                    yield from _around(entry.path, inside)


def _restrict(files: int, network: int, rights: dict[str, int]) -> None:
    handled = struct.pack("QQQ", files, network, ABSTRACT_SOCKETS if version() >= SCOPES else 0)
    ruleset = _call("syscall", _CREATE, handled, len(handled), 0)
    try:
        for path, allowed in rights.items():
            with suppress(FileNotFoundError, PermissionError):
                _allow(ruleset, path, allowed)
        _call("prctl", 38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
        _call("syscall", _RESTRICT, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str, allowed: int) -> None:
    opened = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        if allowed := allowed if stat.S_ISDIR(os.fstat(opened).st_mode) else allowed & _ON_FILES:
            _call("syscall", _ADD, ruleset, 1, struct.pack("=Qi", allowed, opened), 0)
    finally:
        os.close(opened)
