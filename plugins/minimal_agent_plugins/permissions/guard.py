"""The one decision, behind both what is offered and what is enforced."""

from collections.abc import Sequence
from functools import partial

from minimal_agent import SessionView
from minimal_agent.config import Current, Loader
from minimal_agent.plugins import off_loop
from minimal_agent.tools import Access, Allow, AnyTool, Ask, Deny, GuardedCall, ToolGuard, Verdict
from minimal_agent_plugins.environment.api import Environment

from .config import PermissionsConfig, Rule
from .grants import Grants, readable
from .profiles import Toggles, excluded
from .reach import Reach, reach_of
from .rules import covers, names, touches
from .session import SessionGrants

_PROFILES = Loader.of_table("permissions", PermissionsConfig)
_SETTINGS = "Only the user can lift that, by changing the settings."


class Permissions(ToolGuard):
    def __init__(
        self,
        config: PermissionsConfig,
        session: SessionView,
        current: Current,
        toggles: Toggles,
        saved: Grants,
        granted: SessionGrants,
        environment: Environment | None = None,
    ) -> None:
        self._config = config
        self._session = session
        self._current = current
        self._profiles = config
        self._toggles = toggles
        self._saved = saved
        self._granted = granted
        self._environment = environment
        self._by_settings: dict[tuple[object, ...], str | None] = {}

    def hides(self, tool: AnyTool) -> str | None:
        off = self._toggles.off
        if off and (tool.name in off or (tool.category or "other") in off):
            return f"{tool.name} is switched off for this session. The user can switch it on again."
        if tool.category == "shell" and self._environment and (why := self._environment.no_commands):
            return f"{tool.name} is not available: {why}"
        # Profiles follow a reload. Modes and rules stay as they were at the start.
        if self._current.get(_PROFILES) is not self._profiles:
            self._profiles, self._by_settings = self._current.get(_PROFILES), {}
        key = (tool.name, tool.category, tool.server, tool.is_read_only)
        if key not in self._by_settings:
            self._by_settings[key] = self._left_out(tool)
        return self._by_settings[key]

    def _left_out(self, tool: AnyTool) -> str | None:
        # Delegating changes nothing by itself, and sub-agents pass this same guard.
        if self._config.mode == "read-only" and not tool.is_read_only and tool.category != "delegation":
            return f"{tool.name} can change things, and the mode is read-only. The user can pass --mode ask."
        if key := excluded(self._profiles, tool):
            return f"{tool.name} is left out by {key}. {_SETTINGS}"
        for rule in self._config.deny:
            if names(rule, tool) and not (rule.path or rule.host):
                return _denied(rule)
        return None

    async def check(self, call: GuardedCall) -> Verdict | None:
        config, tool = self._config, call.tool
        if not (call.needs_permission or config.deny or config.ask):
            return None
        accesses = list(tool.accesses(call.args, call.ctx))
        runs = any(each.kind == "run" for each in accesses)
        confined = bool(runs and self._environment and await self._environment.sandboxed())
        has_rules = config.deny or config.ask or config.allow
        if has_rules and (ruling := await off_loop(self._ruling, tool, accesses, confined)):
            return ruling
        if not call.needs_permission:
            return None
        if config.mode == "auto" and self._is_routine(tool, accesses, confined):
            return Allow()
        reach = await off_loop(reach_of, call, accesses, confined)
        return Ask(
            lifted_by=self._lifts(tool, accesses, confined),
            remember=partial(self._remember, reach),
            granted=reach.session.id in self._granted.own[self._session.id] or await self._is_saved(reach),
            lasting=("session", "always") if reach.always else ("session",),
            covers=reach.notice,
        )

    def _ruling(self, tool: AnyTool, accesses: Sequence[Access], confined: bool) -> Verdict | None:
        config = self._config
        for rule in (each for each in config.deny if names(each, tool)):
            # The environment keeps searches and commands from what is denied to every tool.
            if any(
                touches(rule, each, strictly=bool(rule.tool) and each.kind == "search") for each in accesses
            ):
                return Deny(_denied(rule))
        for rule in (each for each in config.ask if names(each, tool)):
            if not (rule.path or rule.host) or any(touches(rule, each, strictly=True) for each in accesses):
                return Ask(f"Asked for by permissions.ask {{{rule}}}.", _SETTINGS)
        allows = [rule for rule in config.allow if names(rule, tool)]
        if any(not (rule.path or rule.host) for rule in allows):
            return Allow()
        rest = [each for each in accesses if not any(covers(rule, each) for rule in allows)]
        if len(rest) == len(accesses):
            return None
        if not rest or (config.mode == "auto" and self._is_routine(tool, rest, confined)):
            return Allow()
        return None

    def _is_routine(self, tool: AnyTool, accesses: Sequence[Access], confined: bool) -> bool:
        """What `auto` lets go ahead."""
        routine = {"read", "search", "write", *(["run"] if confined else [])}
        return bool(tool.server or (accesses and all(each.kind in routine for each in accesses)))

    def _lifts(self, tool: AnyTool, accesses: Sequence[Access], confined: bool) -> str:
        ways = ["--mode auto"] if self._is_routine(tool, accesses, confined) else []
        hosts = "".join(
            f', add {{host = "{each.target}"}} to permissions.allow'
            for each in accesses[:3]
            if each.kind == "host"
        )
        flags = " or ".join([f"--allow {tool.name}", *ways])
        lifts = f"The user can pass {flags}{hosts}, or give a permission_callback in code."
        if self._config.mode == "auto" and not confined and any(each.kind == "run" for each in accesses):
            return f"Commands are not fully sandboxed here: `minimal-agent doctor` says why. {lifts}"
        return lifts

    async def _is_saved(self, reach: Reach) -> bool:
        if not reach.always:
            return False
        # A stored grant that names no agent is for all of its workspace's.
        for grant in await off_loop(readable, self._saved):
            if grant in (reach.always, reach.session):
                if grant.id not in self._granted.relied_on:
                    self._granted.note("saved", grant.id, grant.tool)
                return True
        return False

    async def _remember(self, reach: Reach, choice: str) -> None:
        if choice == "always" and reach.always:
            await off_loop(self._saved.save, reach.always)
            self._granted.note("saved", reach.always.id, reach.always.tool)
        else:
            self._granted.note("session", reach.session.id, reach.session.tool, session=self._session.id)


def _denied(rule: Rule) -> str:
    return f"it matches permissions.deny {{{rule}}}. {_SETTINGS}"
