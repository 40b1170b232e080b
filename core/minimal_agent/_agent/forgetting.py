"""Removing an owner: their sessions, and what each plugin keeps of them."""

import asyncio
import hashlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from attrs import evolve, frozen

from .._engine.running import running
from .._engine.session.root import open_scopes
from .._plugins.calling import Hooks, Registration, blaming
from .._plugins.discovery import KERNEL, installed_plugins, load_kernel
from .._plugins.injection import resolved
from .._plugins.runtime import Runtime
from .._storage.meta import SessionMeta
from .._storage.owners import Owner, owner_name
from .._values.loops import off_loop
from ..errors import ConfigError, SessionBusyError, SessionNotFoundError
from .manager import SessionManager

if TYPE_CHECKING:
    from .live import LiveSession

T = TypeVar("T")
_HOOK = "register_forgetters"


def owner_key(owner: Owner) -> str:
    """32 hex digits that stand for an owner in a path, a key or a query. No two owners share them."""
    return hashlib.sha256(_named(owner).encode(errors="surrogatepass")).hexdigest()[:32]


@frozen
class ForgetRequest:
    """What the functions of `register_forgetters` are given."""

    owner: str
    sessions: Sequence[SessionMeta]
    """The owner's. None of them is running, and they are deleted afterwards."""
    session_manager: SessionManager
    workspaces: frozenset[Path]
    """The agent's, and those of the sessions."""
    _runtime: Callable[[], Runtime]

    def service(self, kind: type[T]) -> T:
        """A process-wide service or a settings table, also of a plugin that the agent has not selected."""
        return self._runtime().service(kind)


async def forget_owner(
    owner: Owner, runtime: Runtime, manager: SessionManager, workspace: Path | None, timeout: float = 10
) -> dict[str, int]:
    """`Agent.forget`, for a command that has no model."""
    name, deadline = _named(owner), time.monotonic() + timeout
    if (caller := running.get()) and caller.scope.view.owner == name:
        raise ConfigError("A run cannot forget its own owner. Call forget when the run has ended.")
    removed: Counter[str] = Counter()
    listed = partial(manager.list_sessions, owner=name)
    async with AsyncExitStack() as stack:

        @cache
        def runtime_with(plugin: str) -> Runtime:
            if plugin in (KERNEL, *runtime.plugins.names):
                return runtime
            selection = runtime.plugins.selection
            names = tuple(dict.fromkeys([*selection.names, plugin]))
            wider = Runtime(
                evolve(selection, names=names, excluded=frozenset()), runtime.config, runtime.overrides
            )
            stack.push_async_callback(wider.aclose)
            return wider

        forgetters = _forgetters(runtime)
        while True:
            await _stop_runs(name, manager)
            sessions = await off_loop(listed)
            held = await off_loop(_held, manager, sessions)
            if not held:
                roots = [workspace, *(each.workspace_root for each in sessions)]
                workspaces = frozenset(Path(root) for root in roots if root)
                for each in forgetters:
                    request = ForgetRequest(
                        name, sessions, manager, workspaces, partial(runtime_with, each.plugin)
                    )
                    removed.update(await resolved(each.item(request)))
                # Sessions go last, since a second try needs them. One that ran meanwhile may have left more.
                if await off_loop(listed) == sessions:
                    removed["sessions"] += await off_loop(_delete, manager, sessions)
                held = [each.session_id for each in await off_loop(listed)]
                if not held:
                    return dict(+removed)
            if time.monotonic() >= deadline:
                raise SessionBusyError(held[0])
            await asyncio.sleep(0.05)


def _named(owner: Owner) -> str:
    name = owner_name(owner)
    if name is None:
        raise ConfigError("Name an owner. None is the shared space, which belongs to nobody.")
    return name


def _forgetters(runtime: Runtime) -> list[Registration]:
    """A plugin that cannot be imported is an error, since it may hold something."""
    plugins = {
        KERNEL: load_kernel(),
        **{each.name: each.plugin for each in runtime.plugins.selection.objects},
    }
    for name, installed in installed_plugins().items():
        with blaming(name, "on import, so what it keeps cannot be forgotten"):
            plugins[name] = installed.entry.load()
    return Hooks(plugins).call(_HOOK)


async def _stop_runs(owner: str, manager: SessionManager) -> None:
    """Those of this process, with their queues and their background work."""
    for scope in list(open_scopes):
        if scope.meta.owner != owner or scope.writer.records.directory.parent != manager.base_dir:
            continue
        if scope.run and not scope.run.is_on_this_loop:
            scope.run.on_own_loop(scope.run.interrupt, "cancelled")
            continue
        if live := cast("LiveSession | None", scope.live):
            with suppress(SessionNotFoundError, SessionBusyError):
                async with live.paused():
                    await live.aclose()
        await scope.aclose()


def _held(manager: SessionManager, sessions: Sequence[SessionMeta]) -> list[str]:
    return [each.session_id for each in sessions if manager.records(each.session_id).held()]


def _delete(manager: SessionManager, sessions: Sequence[SessionMeta]) -> int:
    deleted = 0
    # The newest first, so that none goes uncounted with the session that asked for it.
    for each in sorted(sessions, key=lambda each: each.created_at.timestamp(), reverse=True):
        with suppress(SessionNotFoundError, SessionBusyError):
            manager.delete_session(each.session_id)
            deleted += 1
    return deleted
