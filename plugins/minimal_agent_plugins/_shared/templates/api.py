"""Templates and expressions that cannot reach Python, loop for ever or fill the memory.

Values and results are JSON. A value is only ever data: it is never rendered in its turn.
"""

import atexit
import json
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from minimal_agent import ConfigError
from minimal_agent.plugins import off_loop
from minimal_agent_plugins._shared.extras import require_extra

MAX_SOURCE = 64_000
MAX_VALUES = 16 << 20
SECONDS = 5

__all__ = ["TemplateError", "check_template", "evaluate", "names_in", "render", "render_wrapped"]


class TemplateError(ConfigError):
    """It is not valid, it failed, or it reached a limit."""


def check_template(text: str) -> None:
    """Raise `TemplateError` for bad syntax or an unknown filter. Nothing is evaluated."""
    if "{" not in text and len(text) <= MAX_SOURCE:
        return
    require_extra("A template", "automation")
    from jinja2 import TemplateSyntaxError, nodes

    from .worker import ENVIRONMENT

    if len(text) > MAX_SOURCE:
        raise TemplateError(f"It is over the limit of {MAX_SOURCE:,} characters.")
    try:
        # Only parsed, since compiling works out constants such as 9 ** 9 ** 9.
        used = list(ENVIRONMENT.parse(text).find_all((nodes.Filter, nodes.Test)))
    except (TemplateSyntaxError, RecursionError, ValueError) as error:
        raise TemplateError(f"It is not valid: {error}") from None
    for node in used:
        if node.name not in (ENVIRONMENT.filters if isinstance(node, nodes.Filter) else ENVIRONMENT.tests):
            raise TemplateError(f"There is no {type(node).__name__.lower()} {node.name!r}.")


@lru_cache(256)
def names_in(text: str) -> frozenset[str]:
    """The values that a template reads. Raises `TemplateError` if it is not valid."""
    check_template(text)
    if "{" not in text:
        return frozenset()
    from jinja2 import nodes

    from .worker import ENVIRONMENT

    tree = ENVIRONMENT.parse(text)
    used = list(tree.find_all(nodes.Name))
    own = {each.name for each in used if each.ctx != "load"} | {m.name for m in tree.find_all(nodes.Macro)}
    built_in = {*ENVIRONMENT.globals, "loop", "caller", "varargs", "kwargs"}
    return frozenset({each.name for each in used} - own - built_in)


async def render(text: str, values: dict[str, Any]) -> str:
    """The template's text, with these values filled in."""
    if "{" not in text:
        return text
    return str(await off_loop(_ask, "render", text, values))


async def render_wrapped(text: str, values: dict[str, Any], wrap: Callable[[str], str]) -> str:
    """What each `{{ }}` gives is passed through `wrap`, and the author's words around it are not.

    Where the two cannot be told apart, the whole result is wrapped.
    """
    if "{" not in text:
        return text
    require_extra("A template", "automation")
    from jinja2 import nodes

    from .worker import ENVIRONMENT

    tree = ENVIRONMENT.parse(text)
    # These pass output through the template again, where it could lose its marks.
    reworks = any(tree.find_all((nodes.AssignBlock, nodes.CallBlock, nodes.FilterBlock, nodes.Macro)))
    if reworks or any(loop.recursive for loop in tree.find_all(nodes.For)):
        whole = await render(text, values)
        return whole.strip() and wrap(whole)
    mark = secrets.token_hex(16)
    marked = "".join(
        mark + token if kind == "variable_begin" else token + mark if kind == "variable_end" else token
        for _, kind, token in ENVIRONMENT.lex(text)
    )
    parts = (await render(marked, values)).split(mark)
    parts[1::2] = [part and wrap(part) for part in parts[1::2]]
    return "".join(parts)


async def evaluate(text: str, values: dict[str, Any]) -> Any:
    """The value of an expression."""
    return await off_loop(_ask, "evaluate", text, values)


_idle: list["subprocess.Popen[bytes]"] = []


def _ask(how: str, text: str, values: dict[str, Any]) -> Any:
    """In another process, since only that can really be stopped. It ends when its input closes."""
    job = json.dumps([how, text, values], default=str).encode()
    if len(text) > MAX_SOURCE or len(job) > MAX_VALUES:
        raise TemplateError(f"The limits are {MAX_SOURCE:,} characters of template and 16 MiB of values.")
    worker = _worker()
    assert worker.stdin and worker.stdout
    timer = threading.Timer(SECONDS, worker.kill)
    timer.start()
    try:
        worker.stdin.write(job + b"\n")
        worker.stdin.flush()
        reply = worker.stdout.readline()
    except OSError:
        reply = b""
    timer.cancel()
    if not reply.endswith(b"\n"):
        worker.kill()
        worker.communicate()
        raise TemplateError(f"It was stopped at the limit of {SECONDS} s.")
    _idle.append(worker)
    failed, result = json.loads(reply)
    if failed:
        raise TemplateError(result)
    return result


def _worker() -> "subprocess.Popen[bytes]":
    try:
        while (worker := _idle.pop()).poll() is not None:
            worker.communicate()
        return worker
    except IndexError:
        require_extra("A template", "automation")
        command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
        with_jinja = [path for path in sys.path if path and Path(path, "jinja2").is_dir()]
        env = {"PYTHONPATH": os.pathsep.join(with_jinja)}
        worker = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, cwd="/", start_new_session=True
        )
        assert worker.stdout
        worker.stdout.readline()  # its start does not count against the template
        return worker


def _leave_to_parent() -> None:
    """A fork that shared a worker could read another process's result."""
    while _idle:
        worker = _idle.pop()
        assert worker.stdin and worker.stdout
        worker.stdin.close()
        worker.stdout.close()
        worker.poll()  # it finds that this is no child of ours


os.register_at_fork(after_in_child=_leave_to_parent)


@atexit.register
def _dismiss() -> None:
    while _idle:
        _idle.pop().communicate()
