"""Whose gates a model call must pass."""

import os
import secrets
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .._engine.loop.run import Run
    from .._engine.session.wiring import Wiring
    from .._plugins.runtime import Runtime
    from .llm import LLM

_wiring_up = threading.RLock()
"""The threads of a pool make their first calls together, and would each load the plugins."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wiring_up.acquire, after_in_parent=_wiring_up.release, after_in_child=_wiring_up.release
    )


class Payer(NamedTuple):
    """A run that a call counts towards, or the settings that govern a call outside any run."""

    wiring: "Wiring"
    agent: str
    run_id: str
    run: "Run | None" = None
    session_id: str | None = None


def run_payers(run: "Run") -> list[Payer]:
    """The runs whose tools led to this one, outermost first, and then the run itself."""
    payers = []
    for each in (*run.callers, run):
        *_, top = each.lineage()
        payers.append(Payer(each.wiring, top.spec.name, top.id, each, top.scope.session_id))
    return payers


@asynccontextmanager
async def side_payers(llm: "LLM", run: "Run | None") -> AsyncIterator[list[Payer]]:
    """For `llm.generate()`: the run that it is made in, and the agents that were given this model.

    With neither, it is the user's own settings.
    """
    payers = run_payers(run) if run else []
    runs = [each for payer in payers if payer.run for each in payer.run.lineage()]
    if any(llm is each.spec.llm for each in runs):
        yield payers  # other agents that share the model have no say in this one's run
        return
    with _wiring_up:
        agents = dict(llm._agents)
        if not agents and not run:
            agents = _default_agent(llm)
        own = [_direct_payer(llm, runtime, name) for runtime, name in agents.items()]
    async with AsyncExitStack() as stack:
        for payer in own:
            stack.push_async_callback(payer.wiring.aclose)
            await payer.wiring.enter()
        yield [*payers, *own]


def gates_of(payers: Sequence[Payer]) -> Iterator[tuple[Payer, list[Any]]]:
    """Each payer with its gates, less those that an earlier payer's already stand for."""
    earlier: list[Any] = []
    for payer in payers:
        gates = payer.wiring.gates
        if earlier:
            gates = [gate for gate in gates if not any(_stands_for(each, gate) for each in earlier)]
        earlier += gates
        yield payer, gates


def _stands_for(earlier: Any, gate: Any) -> bool:
    return earlier is gate or (type(earlier) is type(gate) and getattr(gate, "once_per_call", False))


def _default_agent(llm: "LLM") -> "dict[Runtime, str]":
    from .._plugins.runtime import Runtime

    if llm._default_runtime is None:
        llm._default_runtime = Runtime.shared(None, llm._config)
    return {llm._default_runtime: (llm._default_runtime.config.agent or "default").lower()}


def _direct_payer(llm: "LLM", runtime: "Runtime", name: str) -> Payer:
    """The call is a run and a session of its own, so threads share none of a session's components."""
    from .._engine.context.context import Context
    from .._engine.session.scope import NullScope
    from .._engine.session.wiring import Wiring
    from .._engine.spec import AgentSpec

    spec = AgentSpec(
        name=name,
        llm=llm,
        tools=(),
        prompt=None,
        context_sources=(),
        context_cls=Context,
        reasoning=None,
        max_turns=1,
        max_tool_calls=0,
        workspace_root=None,
        enable_skills=False,
    )
    wiring = Wiring(runtime, NullScope(), spec)
    _ = wiring.gates  # built now, so that entering the wiring enters them
    return Payer(wiring, name, f"r-{secrets.token_hex(4)}")
