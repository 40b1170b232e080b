"""Which plugins protect the user, and so must never drop out unnoticed."""

import inspect
from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .._config.trusted import user_dir
from .._values.duck import read_as
from ..errors import PluginError
from .calling import Registration
from .discovery import FIRST_PARTY, is_base
from .needs import plugin_of
from .service import Service

GUARDS, GATES, PROJECTIONS = "register_tool_guards", "register_budget_gates", "register_projections"
STEPS, MIDDLEWARE, SERVICES = "register_turn_steps", "register_middleware", "register_services"
PROTECTIVE_HOOKS = (GUARDS, GATES, PROJECTIONS, STEPS, MIDDLEWARE, SERVICES, "register_state")
"""Those that are still called for a plugin that only an untrusted file leaves out."""
_BY_WORD = {
    "guards": GUARDS,
    "gates": GATES,
    "projections": PROJECTIONS,
    "steps": STEPS,
    "middleware": MIDDLEWARE,
    "services": SERVICES,
}


class _MayProtect:
    protective: bool = False


def is_protection(hook: str, item: object) -> bool:
    """A guard, a gate, what says `protective`, or a service in place of the kernel's or one of `base`."""
    if isinstance(item, Service):
        return _is_basic(item.protocol) or is_protection(hook, item.implementation)
    return hook in (GUARDS, GATES) or bool(read_as(_MayProtect, item).protective)


def _is_basic(protocol: object) -> bool:
    if owner := plugin_of(protocol):
        return is_base(owner)
    return getattr(protocol, "__module__", "").startswith(("minimal_agent.", FIRST_PARTY))


def is_kept_as_protection(registration: Registration) -> bool:
    """Whether it stays when only its plugin's protections load."""
    hook = registration.hook
    return hook not in (STEPS, MIDDLEWARE) or is_protection(hook, registration.item)


def check_near_misses(name: str, module: object, specified: Collection[str]) -> None:
    for written, hook, _ in _meant_as_hooks(module):
        if hook in (GUARDS, GATES, PROJECTIONS) and written not in specified:
            raise PluginError(name, f"defines {written}(), which is no hook. Did you mean {hook!r}?")


def may_protect(module: object) -> bool:
    """Whether a plugin that is not loaded has a protection, going by what its hooks return.

    A hook's name may be misspelt. One that fails is taken to have had a protection if it is for projections.
    """
    for _, hook, function in _meant_as_hooks(module):
        if hook in (GUARDS, GATES):
            return True
        try:
            returned = function()
        except (Exception, SystemExit):
            if hook == PROJECTIONS:
                return True
            continue
        items = returned if isinstance(returned, list | tuple) else [returned]
        if any(is_protection(hook, item) or _misspells_protective(item) for item in items):
            return True
    return False


def _meant_as_hooks(module: object) -> Iterator[tuple[str, str, Any]]:
    """Its functions that are, or look like, a hook for protections: the name, that hook, the function."""
    for attribute in (name for name in dir(module) if not name.startswith("__")):
        function = inspect.getattr_static(module, attribute, None)
        marks = getattr(function, "minimal_agent_impl", None) if inspect.isfunction(function) else None
        if marks is None and not attribute.startswith("register"):
            continue
        function = getattr(module, attribute)
        if not inspect.isroutine(function) or (marks is None and inspect.signature(function).parameters):
            continue
        name = (marks or {}).get("specname") or attribute
        if hook := _nearest_hook(name):
            yield name, hook, function


@lru_cache
def _nearest_hook(name: str) -> str | None:
    close = get_close_matches(name.rpartition("_")[2], _BY_WORD, 1, 0.8)
    return _BY_WORD[close[0]] if close else None


def _misspells_protective(item: object) -> bool:
    return any(
        getattr(item, name, None) is True for name in get_close_matches("protective", dir(item), 3, 0.8)
    )


def protected_before(plugin: str) -> bool:
    """Whether it had a protection when it last loaded. One that no longer imports cannot be asked."""
    return _marker(plugin).exists()


def remember(plugin: str, protects: bool) -> None:
    marker = _marker(plugin)
    with suppress(OSError):  # a read-only home must not keep a working guard from running
        if not protects:
            marker.unlink(missing_ok=True)
        elif not marker.exists():
            user_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
            marker.parent.mkdir(exist_ok=True)
            marker.touch()


def _marker(plugin: str) -> Path:
    return user_dir() / "protective-plugins" / quote(plugin, safe="")
