"""What is compared: an agent, or one with another model, prompt or set of plugins."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from minimal_agent import LLM, Agent, ConfigError
from minimal_agent.config import AgentSettings, Config, Layer
from minimal_agent.plugins import Runtime, off_loop, resolved
from minimal_agent_plugins._shared.model_names import llm_table

from .cases import Suite, VariantSpec

AgentFactory = Callable[[Path], Agent | Awaitable[Agent]] | Callable[[], Agent | Awaitable[Agent]]


@frozen
class Variant:
    """One column of a comparison. What is None stays as the agent has it."""

    name: str
    agent: Agent | AgentFactory | str | None = None
    """An agent, a function that makes one for each attempt, or a name in the settings. None is the default.

    The function is given the scratch workspace, if it takes an argument.
    """
    model: LLM | str | None = field(default=None, kw_only=True)
    """A class of the settings, "backend:model", or another model at the agent's endpoint."""
    prompt: str | None = field(default=None, kw_only=True)
    plugins: Sequence[object] | None = field(default=None, kw_only=True)
    """As in `Agent.from_config`. Only for an agent of the settings."""
    config: Mapping[str, Any] | None = field(default=None, kw_only=True)
    """Goes over the agent's settings."""

    def __attrs_post_init__(self) -> None:
        if not (self.agent is None or isinstance(self.agent, Agent | str) or callable(self.agent)):
            raise ConfigError(
                f"Cannot evaluate {self.agent!r}. Give an Agent, a function that makes one, "
                "or the name of one in the settings."
            )


def variants_of(suite: Suite) -> list[Variant]:
    """Those that a case file names, or else the default agent."""
    return [_from_file(each) for each in suite.variants] or [Variant("default")]


def _from_file(spec: VariantSpec) -> Variant:
    model, config = spec.model, None
    if spec.backend and spec.make and model:
        model = f"{spec.backend}:{model}"
    elif spec.backend:
        config = {"llm": {"backend": spec.backend}}
    agent = spec.make or spec.agent
    return Variant(spec.name, agent, model=model, prompt=spec.prompt, plugins=spec.plugins, config=config)


def as_variants(given: Sequence[Variant | Agent | AgentFactory | str]) -> list[Variant]:
    """An agent or a function gives the variant its own name."""
    variants: dict[str, Variant] = {}
    for each in given:
        if not isinstance(each, Variant):
            name = each.name if isinstance(each, Agent) else getattr(each, "__name__", str(each))
            each = Variant("default" if name == "<lambda>" else name, each)
        if each.name in variants:
            raise ConfigError(f'Two variants are named {each.name!r}. Name them: Variant("NAME", agent).')
        variants[each.name] = each
    return list(variants.values())


class AgentSource:
    """Gives each attempt a variant's agent, and closes those that it made."""

    def __init__(self, variant: Variant, project: Path) -> None:
        """It blocks. A mistake in the settings shows here, before anything is paid for."""
        self.name = variant.name
        self.prompt = variant.prompt or ""
        self._variant, self._project = variant, project
        self._made: list[Agent] = []
        self.agent: Agent | None = None
        """None if a function makes one for each attempt."""
        if variant.agent is None or isinstance(variant.agent, str):
            self.agent = self._from_settings(variant.agent)
            self._made.append(self.agent)
        elif variant.plugins is not None or "llm" in (variant.config or {}):
            raise ConfigError(
                f"The variant {variant.name!r} has an agent made in code, so its plugins and its [llm] "
                'table cannot be changed. Give them to Agent(...), or name a model as "backend:model".'
            )
        elif isinstance(variant.agent, Agent):
            self.agent = self._changed(variant.agent)

    async def get(self, workspace: Path) -> Agent:
        if self.agent:
            return self.agent
        make: Any = self._variant.agent
        agent = await resolved(make(workspace) if inspect.signature(make).parameters else make())
        if not isinstance(agent, Agent):
            raise ConfigError(f"The function of the variant {self.name!r} returned {agent!r}, not an Agent.")
        self._made.append(agent)  # closed only at the end, since several may share a model's connection
        return await off_loop(self._changed, agent)

    async def aclose(self) -> None:
        while self._made:
            await self._made.pop().aclose()

    def _from_settings(self, name: str | None) -> Agent:
        variant, config = self._variant, dict(self._variant.config or {})
        arguments: dict[str, Any] = {} if variant.prompt is None else {"prompt": variant.prompt}
        if isinstance(variant.model, str):
            config["llm"] = {**config.get("llm", {}), **llm_table(variant.model)}
        elif variant.model:
            arguments["llm"] = variant.model
        return Agent.from_config(
            name, workspace_root=self._project, plugins=variant.plugins, config=config, **arguments
        )

    def _changed(self, agent: Agent) -> Agent:
        model, prompt = self._variant.model, self._variant.prompt
        llm = named_model(model, agent) if isinstance(model, str) else model or agent.llm
        llm.use(agent.runtime)
        changed = copy(agent)
        changed.spec = evolve(agent.spec, llm=llm, prompt=agent.spec.prompt if prompt is None else prompt)
        if self._variant.config:
            old = agent.runtime
            flags = Layer("flags", self._variant.config, directory=self._project)
            config = Config([*old.config.layers, flags], old.config.workspace, old.config.agent)
            changed.runtime = Runtime(old.plugins.selection, config, old.overrides)
            if "max_turns" in flags.values:
                changed.spec = evolve(changed.spec, max_turns=config.table("", AgentSettings).max_turns)
        return changed


def named_model(name: str, agent: Agent) -> LLM:
    """A class of the agent's settings, "backend:model", or another model at its endpoint."""
    config, table = agent.runtime.config, llm_table(name)
    if "backend" in table or config.origin("llm", "models", name):
        # Only flags go over LLM_MODEL and LLM_BACKEND.
        layers = [*config.layers, Layer("flags", {"llm": table})]
        llm = LLM.from_config(Config(layers, config.workspace, config.agent))
    else:
        llm = agent.llm.sibling(name)
    llm.use(agent.runtime)
    return llm
