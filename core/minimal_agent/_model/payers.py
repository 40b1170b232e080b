"""Whose gates a model call must pass."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any, ClassVar

from .._values.duck import read_as
from .gates import BudgetGate
from .host import CallHost, Payer

if TYPE_CHECKING:
    from .._plugins.runtime import Runtime
    from .llm import LLM

_wiring_up = threading.RLock()
"""The threads of a pool make their first calls together, and would each load the plugins."""
os.register_at_fork(
    before=_wiring_up.acquire, after_in_parent=_wiring_up.release, after_in_child=_wiring_up.release
)


class DirectCalls(ABC):
    """The kernel plugin's service that gates a call outside an agent's runs."""

    lifetime: ClassVar[str] = "process"

    @abstractmethod
    def payer(self, runtime: "Runtime", llm: "LLM", agent: str) -> AbstractAsyncContextManager[Payer]:
        """Build the agent's gates now. They are open inside the `async with`."""


@asynccontextmanager
async def side_payers(llm: "LLM", host: CallHost | None) -> AsyncIterator[list[Payer]]:
    """For `llm.generate()`: the run that it is made in, and the agents that were given this model.

    With neither, it is the user's own settings.
    """
    payers = host.payers() if host else []
    if host and host.owns(llm):
        yield payers  # other agents that share the model have no say in this one's run
        return
    with _wiring_up:
        agents = dict(llm._agents)
        if not agents and not host:
            agents = _default_agent(llm)
        direct = [
            runtime.service(DirectCalls).payer(runtime, llm, name)  # type: ignore[type-abstract]
            for runtime, name in agents.items()
        ]
    async with AsyncExitStack() as stack:
        for each in direct:
            payers.append(await stack.enter_async_context(each))
        yield payers


def gates_of(payers: Sequence[Payer]) -> Iterator[tuple[Payer, Sequence[Any]]]:
    """Each payer with its gates, less those that an earlier payer's already stand for."""
    earlier: list[Any] = []
    for payer in payers:
        gates = payer.gates
        if earlier:
            gates = [gate for gate in gates if not any(_stands_for(each, gate) for each in earlier)]
        earlier += gates
        yield payer, gates


def _stands_for(earlier: Any, gate: Any) -> bool:
    return earlier is gate or (type(earlier) is type(gate) and read_as(BudgetGate, gate).once_per_call)


def _default_agent(llm: "LLM") -> "dict[Runtime, str]":
    from .._plugins.runtime import Runtime

    if llm._default_runtime is None:
        llm._default_runtime = Runtime.shared(None, llm._config)
    return {llm._default_runtime: (llm._default_runtime.config.agent or "default").lower()}
