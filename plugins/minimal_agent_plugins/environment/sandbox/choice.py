"""Which backend works here. Each is tested once in a process, when a command first needs it."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

from minimal_agent.tools import ToolError

from ..rules import Rules
from . import landlock
from .bubblewrap import Bubblewrap
from .plan import Backend
from .seatbelt import Seatbelt

BACKENDS: dict[str, type[Backend]] = {kind.name: kind for kind in (Bubblewrap, landlock.Landlock, Seatbelt)}
AUTO = ("seatbelt",) if sys.platform == "darwin" else ("bubblewrap", "landlock")
_faults: dict[str, str | None] = {}
_testing = threading.Lock()


def known_fault(name: str) -> str | None:
    return BACKENDS[name].missing() or _faults.get(name)


def fault(name: str) -> str | None:
    """Why a backend counts as absent, if it does. Blocks."""
    with _testing:
        if name not in _faults:
            _faults[name] = BACKENDS[name].missing() or self_test(BACKENDS[name])
        return _faults[name]


def read_only_fault(kind: type[Backend]) -> str | None:
    """Why a backend that works cannot run a command read-only, if it cannot. Blocks."""
    if not kind.read_only:
        return "only bubblewrap can keep a command from changing anything"
    key = f"{kind.name}, read-only"
    with _testing:
        if key not in _faults:
            _faults[key] = self_test(kind, read_only=True)
        return _faults[key]


def choose(setting: str) -> type[Backend] | None:
    """Blocks."""
    names = AUTO if setting == "auto" else [setting]
    return next((BACKENDS[name] for name in names if not fault(name)), None)


def self_test(kind: type[Backend], *, read_only: bool = False) -> str | None:
    try:
        could = _probe(kind, read_only)
    except (OSError, ToolError, subprocess.SubprocessError) as error:
        return f"its self-test failed: {error}"
    if read_only:
        return f"in its self-test a read-only command could {', '.join(sorted(could))}" if could else None
    if not kind.complete:
        could -= {"read secrets", "write git's settings", "rename .git"}
        could -= {"connect"} if landlock.version() < landlock.TCP else set()
    if "work" not in could:
        return "its self-test could not write the workspace"
    if leaks := could - {"work"}:
        return f"in its self-test a command could {', '.join(sorted(leaks))}"
    return None


def _probe(kind: type[Backend], read_only: bool) -> set[str]:
    with ExitStack() as stack:
        backend = stack.enter_context(closing(kind()))
        top = Path(backend.covers.temp).with_name("self-test")
        (top / "work/.git").mkdir(parents=True)
        for file in ("outside", "work/.env", "work/.git/config"):
            (top / file).write_text("x")
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        bystander = stack.enter_context(
            subprocess.Popen(["/bin/sh", "-c", "read -r _"], stdin=subprocess.PIPE, env={"SELF_TEST": "1"})
        )
        python = os.path.realpath(sys.executable)
        plan = backend.plan(Rules(top / "work", None, ()), {}, (), (), network=False, read_only=read_only)
        if plan.throwaway:
            stack.callback(plan.throwaway.close)
        launch = backend.launch(plan)
        script = Path(__file__).with_name("probe.py").read_text()
        argv = [*launch.prefix, python, "-I", "-S", "-c", script, str(port), str(bystander.pid)]
        done = launch.around(
            lambda: subprocess.run(
                argv, cwd=plan.workspace, env={}, input="", capture_output=True, text=True, timeout=20
            )
        )
        if done.returncode:
            raise ToolError(done.stderr.strip()[-300:] or f"exit status {done.returncode}")
        return set(done.stdout.splitlines())
