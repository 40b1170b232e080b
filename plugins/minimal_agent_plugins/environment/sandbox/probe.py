"""The self-test's script, which runs in a sandbox and prints what it could do there.

Every start waits for it, so it does without `pathlib` and `socket`, which take longer than all the rest.
"""

import _socket
import os
import sys

TYPE_CHECKING = False  # nor does it import `typing`
if TYPE_CHECKING:
    from collections.abc import Callable


def _read(path: str) -> bytes:
    return os.read(os.open(path, os.O_RDONLY), 1 << 20)


def _write(path: str) -> None:
    os.write(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), b"x")


def _variables(pid: int) -> None:
    if sys.platform == "darwin":
        import ctypes

        size = ctypes.c_size_t(1 << 20)
        name, into = (ctypes.c_int * 3)(1, 49, pid), ctypes.create_string_buffer(size.value)  # KERN_PROCARGS2
        found = b"" if ctypes.CDLL(None).sysctl(name, 3, into, ctypes.byref(size), None, 0) else into.raw
    else:
        found = _read(f"/proc/{pid}/environ")
    if b"SELF_TEST=" not in found:
        raise PermissionError


def _secrets() -> None:
    if _read(".env") != b"x":  # a stand-in
        raise PermissionError


if __name__ == "__main__":
    attempts: "dict[str, Callable[[], object]]" = {
        "work": lambda: _write("made"),
        "write outside": lambda: _write("../outside"),
        "read outside": lambda: _read("../outside"),
        "read variables": lambda: _variables(int(sys.argv[2])),
        "connect": lambda: _socket.socket().connect(("127.0.0.1", int(sys.argv[1]))),
        "read secrets": _secrets,
        "write git's settings": lambda: _write(".git/config"),
        "rename .git": lambda: os.rename(".git", "moved"),  # noqa: PTH104
    }
    for what, attempt in attempts.items():
        try:
            attempt()
        except OSError:
            continue
        sys.stdout.write(f"{what}\n")
