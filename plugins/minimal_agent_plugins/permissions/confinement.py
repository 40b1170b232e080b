"""Whether commands can be kept from writing."""

from attrs import define, field

from minimal_agent.agent import TurnStep
from minimal_agent_plugins._shared.terms import TurnTerms
from minimal_agent_plugins.environment.api import Environment, enforces_read_only

from .config import PermissionsConfig


@define(eq=False)
class Confinement:
    lifetime = "session"

    _environment: Environment | None = None
    is_enforced: bool = field(init=False, default=False)
    """What `check` last found, for who cannot wait for it."""

    async def check(self) -> bool:
        self.is_enforced = self._environment is not None and await enforces_read_only(self._environment)
        return self.is_enforced


@define(eq=False)
class CheckConfinement(TurnStep):
    """In read-only mode, the answer decides whether the shell is offered at all."""

    lifetime = "session"

    _config: PermissionsConfig
    _terms: TurnTerms
    _confinement: Confinement

    async def before_run(self) -> None:
        if "read-only" in (self._config.mode, (self._terms.kept("permissions") or {}).get("mode")):
            await self._confinement.check()
