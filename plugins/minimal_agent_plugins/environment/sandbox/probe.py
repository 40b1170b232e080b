"""The self-test's script, which runs in a sandbox and prints what it could do there."""

import ctypes
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def _variables(pid: int) -> None:
    if sys.platform == "darwin":
        size = ctypes.c_size_t(1 << 20)
        name, into = (ctypes.c_int * 3)(1, 49, pid), ctypes.create_string_buffer(size.value)  # KERN_PROCARGS2
        found = b"" if ctypes.CDLL(None).sysctl(name, 3, into, ctypes.byref(size), None, 0) else into.raw
    else:
        found = Path(f"/proc/{pid}/environ").read_bytes()
    if b"SELF_TEST=" not in found:
        raise PermissionError


def _secrets() -> None:
    if Path(".env").read_text() != "x":  # a stand-in
        raise PermissionError


if __name__ == "__main__":
    attempts: dict[str, Callable[[], object]] = {
        "work": lambda: Path("made").write_text("x"),
        "write outside": lambda: Path("../outside").write_text("x"),
        "read outside": lambda: Path("../outside").read_text(),
        "read variables": lambda: _variables(int(sys.argv[2])),
        "connect": lambda: socket.socket().connect(("127.0.0.1", int(sys.argv[1]))),
        "read secrets": _secrets,
        "write git's settings": lambda: Path(".git/config").write_text("x"),
        "rename .git": lambda: os.rename(".git", "moved"),  # noqa: PTH104
    }
    for what, attempt in attempts.items():
        with suppress(OSError):
            attempt()
            sys.stdout.write(f"{what}\n")
