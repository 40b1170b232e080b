"""Linux namespaces, in two layers.

A keeper holds what a session's commands share: the visible tree, the processes and the loopback. Each
command joins it and covers what is protected at that moment. So a job that swaps a path for a link
while this happens can reach only what the keeper shows.

A read-only command shares nothing, so it has both layers to itself.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.paths import within, within_any

from ..throwaway import LEFT_RUNNING, SESSION_TEMP, TMPDIR, Throwaway, names_in_tmp
from . import landlock
from .plan import Backend, Launch, SandboxPlan

_UNSHARED = ("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--cap-drop", "ALL")
# The first process of a read-only command, whose exit ends all the others. Output may trail a little.
_INIT = f"""
exec 9>&2 2>/dev/null
(exec "$@" 2>&9 9>&-)
status=$?
if kill -0 -1 && sleep 0.1 && kill -0 -1; then
    echo "[{LEFT_RUNNING}]" >&9
fi
exit $status
"""


@cache
def _program(name: str) -> str:
    # Not from PATH, which often starts with a folder that commands can write.
    found = shutil.which(name, path="/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin")
    return os.path.realpath(found) if found else ""


class _NamespaceHolder:
    """It ends, with all that runs in it, when its stdin closes, as it does when this process dies."""

    def __init__(self, view: list[str]) -> None:
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb") as info:
            try:
                self.process = subprocess.Popen(
                    [
                        *(_program("bwrap"), *_UNSHARED, "--info-fd", str(writing), *view),
                        *("/bin/sh", "-c", "trap '' HUP INT TERM; echo ready; read -r _; kill -KILL -1"),
                    ],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=[writing],
                    env={},
                    cwd="/",
                    start_new_session=True,
                )
            finally:
                os.close(writing)
            assert self.process.stdout
            with self.process.stdout as output:
                said = output.readline()
            if said != b"ready\n":
                self.close()
                raise ToolError(f"The sandbox could not start: {said.decode(errors='replace').strip()}")
            self.pid: int = json.load(info)["child-pid"]

    def close(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
            return
        os.kill(self.pid, signal.SIGKILL)  # a command has stopped it
        self.process.wait()


class Bubblewrap(Backend):
    name = "bubblewrap"
    complete = True
    mounts = True
    read_only = True

    def __init__(self) -> None:
        super().__init__()
        self._keepers: dict[tuple[object, ...], _NamespaceHolder] = {}
        self._lock = threading.Lock()

    @staticmethod
    def missing() -> str | None:
        if sys.platform != "linux":
            return "it needs Linux"
        if not (_program("bwrap") and _program("nsenter")):
            return "install the system's bubblewrap and util-linux packages"
        return None

    @staticmethod
    def describe() -> str:
        return "commands write only the workspace, see no secrets and have no network"

    def launch(self, plan: SandboxPlan) -> Launch:
        if plan.throwaway:
            return _launch_read_only(plan, plan.throwaway)
        enter = [_program("nsenter"), f"--target={self._keeper(plan).pid}", "--preserve-credentials"]
        enter += ["--user", "--mount", "--pid", "--ipc", *([] if plan.network else ["--net"])]
        prefix = [*enter, *_inner_layer(plan, _covers(plan))]
        if plan.network and landlock.version() >= landlock.SCOPES:
            prefix += _scoped(scopes=landlock.ABSTRACT_SOCKETS)  # they come with the host's network
        return Launch(prefix, "/tmp")

    def _keeper(self, plan: SandboxPlan) -> _NamespaceHolder:
        view = _view(plan, ["--bind", plan.temp, "/tmp"])
        # A mount keeps showing a file or folder that has since been replaced.
        key = (*view, *(os.lstat(path).st_ino for path in (*plan.writable, *plan.readable)))
        with self._lock:
            keeper = self._keepers.get(key)
            if keeper and keeper.process.poll() is not None:
                keeper.close()
                keeper = None
            if keeper is None:
                for name in _in_temp(plan):  # a link left there would lead the mounts astray
                    if (planted := Path(plan.temp, name)).is_symlink():
                        planted.unlink()
                keeper = self._keepers[key] = _NamespaceHolder(view)
            return keeper

    def close(self) -> None:
        with self._lock:
            while self._keepers:
                self._keepers.popitem()[1].close()
        super().close()


def _launch_read_only(plan: SandboxPlan, throwaway: Throwaway) -> Launch:
    throwaway.fill(_in_temp(plan))
    view = _view(plan, ["--bind", throwaway.path, "/tmp", "--ro-bind", plan.temp, SESSION_TEMP])
    outer = [_program("bwrap"), *_UNSHARED, "--die-with-parent", "--as-pid-1", *view]
    if os.getuid() == 0:  # root needs this to start the inner layer, which drops it
        outer += ["--cap-add", "CAP_SETFCAP"]
    covers, protected = _covers(plan), plan.covering.protected
    for path in sorted(protected.pipes):
        if not within_any(path, protected.hidden):
            covers += _blank(path, path)
    for real, path in sorted(throwaway.channels.items()):
        covers += _blank(real, path)
    # The first process has the command's variables, and PATH may start in the workspace.
    init = _INIT.replace("sleep", _program("sleep"))
    prefix = [*outer, "/bin/sh", "-c", init, "sh", *_inner_layer(plan, covers)]
    if not landlock.Landlock.missing():  # a pipe or socket that a job makes later has no cover
        prefix += _scoped(rights=landlock.rights_to_channels())
    return Launch(prefix, TMPDIR)


def _inner_layer(plan: SandboxPlan, covers: list[str]) -> list[str]:
    # Its own user namespace keeps a command from looking through /proc into the keeper or another job.
    confine = [_program("bwrap"), "--unshare-user", "--cap-drop", "ALL", "--bind", "/", "/"]
    return [*confine, "--dev", "/dev", *covers, "--chdir", plan.workspace, "--"]


def _scoped(*, rights: int = 0, scopes: int = 0) -> list[str]:
    script = Path(__file__).with_name("scoped.py").read_text()
    return [os.path.realpath(sys.executable), "-I", "-S", "-c", script, str(rights), str(scopes)]


def _in_temp(plan: SandboxPlan) -> list[str]:
    return names_in_tmp([*plan.readable, *plan.writable, *plan.links])


def _view(plan: SandboxPlan, temp: list[str]) -> list[str]:
    mounted = [*plan.readable, *plan.writable]
    frames = [f"/tmp/{name}" for name in _in_temp(plan)]
    frames = [path for path in frames if not within_any(path, mounted) and path not in plan.links]
    view = ["--dev-bind", "/dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"]
    view += temp
    for path in frames:
        view += ["--tmpfs", path]
    for path in plan.readable:
        view += ["--ro-bind", path, path]
    for path in plan.writable:
        view += ["--bind", path, path]
    for given, real in plan.links.items():
        if not within_any(given, mounted) and not any(given.startswith(f"{other}/") for other in plan.links):
            view += ["--symlink", real, given]
    home = str(Path.home())
    if not within_any(home, [*mounted, *plan.links]):
        view += ["--dir", home]
    for path in (*frames, "/"):
        view += ["--remount-ro", path]
    return view


def _covers(plan: SandboxPlan) -> list[str]:
    protected, covers = plan.covering.protected, []
    # A mount point cannot be renamed, even under another mount. Burying these keeps the workspace one
    # file system, so that files can still be renamed from one folder to another.
    pinned = sorted(protected.pinned, reverse=True)
    for path in pinned:
        covers += ["--tmpfs", path]
    for top in plan.writable:
        if any(within(path, top) for path in pinned):
            covers += ["--bind", top, top]
    for path in sorted(protected.read_only):
        covers += ["--ro-bind", path, path]
    for path in sorted(protected.hidden):
        if stand_in := plan.covering.stand_ins.get(path):
            covers += ["--ro-bind", stand_in, path]
        else:
            covers += _blank(path, path)
    return covers


def _blank(real: str, path: str) -> list[str]:
    """Covers `path`, which is `real` on the host."""
    return (
        ["--tmpfs", path, "--remount-ro", path] if Path(real).is_dir() else ["--ro-bind", "/dev/null", path]
    )
