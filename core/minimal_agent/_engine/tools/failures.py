"""Keeping what is broken in a third party's tools, or tool sources, from costing anything else."""

import asyncio
import time
import weakref
from collections.abc import Awaitable, Sequence
from typing import TYPE_CHECKING, Any

from ..._config.layers import Config
from ..._values.credentials import scrub_credentials
from ...errors import SessionHaltedError, describe_error
from .base import LeftOut, ToolSource
from .naming import Naming

if TYPE_CHECKING:
    from ..._plugins.container import Component, Container

REST_SECONDS = 300
"""How long a source that gave no answer is not refreshed, so that not every model call waits for it."""


class _Trouble:
    """Of one source, which sessions may share."""

    is_unopened = False
    rests_until = 0.0


_troubles: dict[int, _Trouble] = {}
"""By the source's id, since it need not be hashable. An entry goes when its source does."""


class Failures:
    """What one session has had to do without."""

    def __init__(self, container: "Container") -> None:
        from ..._plugins.loading import PluginSet  # importing `Agent` loads no plugin manager

        self.config: Config = container.services[Config].made_from
        self.naming = Naming.of(self.config, container.services[PluginSet].made_from.selection.names)
        self.excused: dict[tuple[str, str], LeftOut] = {}
        """By plugin, and what it was."""

    async def refresh(self, plugin: str, source: ToolSource) -> None:
        try:
            if not self.naming.is_third_party(plugin):
                await source.refresh()
            elif not _is_down(source):
                await _in_time(source, source.refresh())
                self.excused.pop((plugin, called(source)), None)
        except (Exception, SystemExit) as error:
            self.excuse(plugin, called(source), "was not refreshed", error)

    def missing_from(self, plugin: str, source: ToolSource) -> Sequence[LeftOut]:
        """What a source says that it lacks, or else the source itself if it failed."""
        if said := source.left_out():
            return said
        if failure := self.excused.get((plugin, called(source))):
            return [failure]
        if _is_down(source):
            return [LeftOut(f"{called(source)} of the plugin {plugin!r}", "it failed to start or to answer")]
        return ()

    def excuse(self, plugin: str, what: str, outcome: str, error: BaseException) -> None:
        """Say that a third party's part failed. A failure of our own is raised."""
        if isinstance(error, SessionHaltedError) or not self.naming.is_third_party(plugin):
            raise error
        self.naming.notice(f"{what} of the plugin {plugin!r} {outcome}: {describe_error(error)}")
        reason = scrub_credentials(describe_error(error))
        self.excused[plugin, what] = LeftOut(f"{what} of the plugin {plugin!r}", reason)


def called(source: ToolSource) -> str:
    return f"The tool source {type(source).__name__}"


def is_unopened(source: ToolSource) -> bool:
    """Whether entering it failed."""
    return id(source) in _troubles and _troubles[id(source)].is_unopened


def _is_down(source: ToolSource) -> bool:
    trouble = _troubles.get(id(source))
    return trouble is not None and (trouble.is_unopened or trouble.rests_until > time.monotonic())


def _trouble_of(source: ToolSource) -> _Trouble:
    if id(source) not in _troubles:
        weakref.finalize(source, _troubles.pop, id(source), None)
    return _troubles.setdefault(id(source), _Trouble())


async def _in_time(source: ToolSource, work: Awaitable[object]) -> None:
    try:
        async with asyncio.timeout(source.wait_seconds) as limit:
            await work
    except TimeoutError:
        if not limit.expired():
            raise
        _trouble_of(source).rests_until = time.monotonic() + REST_SECONDS
        raise TimeoutError(f"it gave no answer in {source.wait_seconds:g} s") from None


def is_spare(container: "Container", component: "Component") -> bool:
    """Whether it is a third party's tool source and nothing more, so that a session can do without."""
    return (
        issubclass(component.kind, ToolSource)
        and Failures(container).naming.is_third_party(component.plugin)
        and [hook for hook, all in container.hooks.items() if component in all] == ["register_tools"]
        and not container.dependents[component]
    )


def to_enter(container: "Container", component: "Component", instance: object) -> object:
    """What a lifespan enters for a component, whether it lives for a session or for the process."""
    is_entered = hasattr(instance, "__aenter__") and not hasattr(instance, "enters_itself")
    if is_entered and is_spare(container, component):
        return _Excused(instance, component.plugin, Failures(container))
    return instance


class _Excused:
    """Enters a third party's tool source. If that fails, the source has no tools, and the session goes on."""

    def __init__(self, source: Any, plugin: str, failures: Failures) -> None:
        self._source, self._plugin, self._failures = source, plugin, failures

    async def __aenter__(self) -> None:
        _troubles.pop(id(self._source), None)
        try:
            await _in_time(self._source, self._source.__aenter__())
        except Exception as error:
            _trouble_of(self._source).is_unopened = True
            self._failures.excuse(self._plugin, called(self._source), "is left out", error)

    async def __aexit__(self, *failure: object) -> None:
        if not is_unopened(self._source):
            await self._source.__aexit__(*failure)
