"""Passing a session from one agent to another, and finding that agent again."""

import secrets
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from attrs import evolve

from ..._plugins.injection import overriding, resolved
from ..._plugins.needs import Need
from ..._storage.state import State
from ..._values.events import HandedOff
from ...errors import ConfigError
from ..context.setup import take_over
from ..spec import AgentSpec
from ..tools.control import NEEDS_NAME, UNNAMED, handoffs_of, unmet_needs
from .steps import TurnStep

if TYPE_CHECKING:
    from .run import Run

Reference = dict[str, str]
"""An agent on the record: its `name`, and a `token` if no `handoffs` list it. Empty for the first agent."""

_tokens: WeakKeyDictionary[AgentSpec, str] = WeakKeyDictionary()
"""Of the agents that no `handoffs` list. Two of those may share a name, so a name does not find one."""


class Handoffs(State):
    """Who has the session."""

    name = "handoff"

    def reset(self) -> None:
        self.path: list[Reference] = []
        """The agents that the latest turn went through, after the first. The last has the session."""
        self.asked: Mapping[str, Any] | None = None
        """The call `id` that asked for a handoff `to` an agent, until its reply's other calls are done."""

    def apply(self, data: Mapping[str, Any]) -> None:
        if "path" in data:
            self.path, self.asked = data["path"], None if data.get("is_made") else self.asked
        else:
            self.asked = data


async def begin(run: "Run", goes_on: bool) -> None:
    """Give a run the agent that has its session. `goes_on` is whether it has no new message."""
    scope = run.scope
    state = scope.log.state(Handoffs)
    if run.spec.handoffs and not run.options.work:
        for name, needs in needs_of_handoffs(run.spec).items():  # so that a mistake shows before any call
            run.wiring.services.require_needs(needs, run.spec, f"The agent {name!r}")
    if not (state.path or scope.handed):
        take_over(run.spec, run.context)
        return
    # In a new turn, only the last of the agents still counts.
    last = [each for each in state.path[-1:] if each]
    if not goes_on and last != state.path:
        state.record(path=last)
    follow(run)
    await run.wiring.start()


def needs_of_handoffs(first: AgentSpec) -> dict[str, list[Need]]:
    """By name, what the agents that it may hand over to need, and no agent on the way could give them."""
    agents = _listed(first)
    given = [kind for agent in agents.values() for kind in agent.runtime.overrides or ()]
    return {
        name: [need for need in unmet_needs(agent) if need.kind not in given]
        for name, agent in agents.items()
        if agent is not first
    }


def ask_for(run: "Run", call_id: str, agent: AgentSpec) -> bool:
    """Record a call's handoff. False if another call of its reply was first."""
    state, first = run.scope.log.state(Handoffs), _first(run)
    if state.asked and state.asked["id"] != call_id:
        return False
    if not isinstance(run.context, agent.context_cls):
        raise ConfigError(
            f"The agent {agent.name!r} needs a {agent.context_cls.__name__}, so it cannot take over this "
            "session. Give the first agent that context_cls too."
        )
    state.record(id=call_id, to=_reference(first, agent))
    if agent not in run.scope.handed_to:
        run.scope.handed_to += (agent,)
    return True


async def carry_out(run: "Run") -> None:
    """Once a reply's calls are all done, make the handoff that one of them asked for."""
    state, before = run.scope.log.state(Handoffs), run.wiring
    if not state.asked:
        return
    if before.models.is_switched:
        await before.models.switch(None)
    state.record(path=[*state.path, state.asked["to"]], is_made=True)
    follow(run)
    assert run.wiring.agent and before.agent
    run.scope.bus.emit(HandedOff(run.wiring.agent.name, before.agent.name))
    await run.llm.prepare()
    await run.wiring.start()
    joining = [each for each in run.wiring.steps if not any(each is other for other in before.steps)]
    for step in (*before.steps_at("after_handoff"), *overriding(joining, TurnStep, "before_run")):
        await resolved(step())


def follow(run: "Run", stand_in: Callable[[AgentSpec], AgentSpec] | None = None) -> None:
    """Put the run under the agents on the record. A replay gives a `stand_in` for the last of them."""
    scope, first = run.scope, _first(run)
    agents = [_find(first, each) for each in scope.log.state(Handoffs).path]
    if stand_in:
        agents[-1:] = [stand_in(agents[-1] if agents else first)]
    agent = agents[-1] if agents else first
    run.wiring = scope.hand_to(agents)
    run.wiring.models.handed = agent.llm if agents else None
    # The session's name for caps, and its limits, stay.
    run.spec = evolve(agent, name=first.name, max_turns=first.max_turns, max_tool_calls=first.max_tool_calls)
    run.llm = run.wiring.models.current
    vars(run).pop("assembler", None)
    if agents and run.context._set_up_by is None:
        run.context._set_up_by = first  # a context of the caller's own changes its prompt too
    take_over(agent, run.context)
    run.context._begin_run()


def _first(run: "Run") -> AgentSpec:
    agent = run.scope.first_wiring.agent
    assert agent is not None
    return agent


def _is_same(one: AgentSpec, other: AgentSpec) -> bool:
    return one.handoffs is other.handoffs  # an agent's copies share the list


def _listed(first: AgentSpec) -> dict[str, AgentSpec]:
    """The agents that `handoffs` lead to, by name."""
    found, waiting = {first.name: first}, [first]
    while waiting:
        for handoff in handoffs_of(waiting.pop()):
            agent = handoff.agent.spec
            if agent.name not in found:
                found[agent.name] = agent
                waiting.append(agent)
            elif not _is_same(found[agent.name], agent):
                raise ConfigError(f"Two agents in handoffs are named {agent.name!r}. Rename one.")
    return found


def _reference(first: AgentSpec, agent: AgentSpec) -> Reference:
    if _is_same(first, agent):
        return {}
    if agent.name == UNNAMED:
        raise ConfigError(NEEDS_NAME)
    listed = _listed(first).get(agent.name)
    if listed is None:
        return {"name": agent.name, "token": _tokens.setdefault(agent, secrets.token_hex(8))}
    if not _is_same(listed, agent):
        raise ConfigError(f"A tool handed over to a second agent named {agent.name!r}. Rename one.")
    return {"name": agent.name}


def _find(first: AgentSpec, reference: Reference) -> AgentSpec:
    if not reference:
        return first
    name = reference["name"]
    known = (agent for agent, token in list(_tokens.items()) if token == reference.get("token"))
    agent = _listed(first).get(name) or next(known, None)
    if agent is None:
        raise ConfigError(
            f"The session was handed to the agent {name!r}, which {first.name!r} does not know. Give it "
            "handoffs=[that_agent], or handoffs=[Handoff(that_agent, offered=False)] to add no tool."
        )
    return agent
