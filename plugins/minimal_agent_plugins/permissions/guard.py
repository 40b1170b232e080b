"""The one decision, behind both what is offered and what is enforced."""

import sys
from collections.abc import Sequence
from functools import partial

from attrs import define, evolve, field

from minimal_agent import SessionView
from minimal_agent.config import Current
from minimal_agent.plugins import off_loop
from minimal_agent.tools import Access, Allow, AnyTool, Ask, Deny, GuardedCall, ToolGuard, Verdict
from minimal_agent_plugins._shared.terms import TurnTerms
from minimal_agent_plugins.environment.api import Environment

from .config import PermissionsConfig, Rule
from .grants import Grants, load_grants
from .profiles import Toggles, excluded
from .reach import GrantOptions, grant_options
from .rules import covers, matches_tool, touches
from .session import SessionGrants
from .terms import PROFILES, TurnStart

_SETTINGS = "Only the user can lift that, by changing the settings."
_NOT_FOR_OWNERS = "This service does not allow it."


@define(eq=False)
class Permissions(ToolGuard):
    _config: PermissionsConfig
    _session: SessionView
    _current: Current
    _toggles: Toggles
    _saved: Grants
    _granted: SessionGrants
    _terms: TurnTerms
    _turn_start: TurnStart
    _environment: Environment | None = None

    _kept: tuple[object, PermissionsConfig | None] = field(init=False, default=(None, None))
    _by_settings: dict[tuple[object, ...], str | None] = field(init=False, factory=dict)
    _by_settings_of: object = field(init=False, default=None)
    _has_settings: bool = field(init=False, default=True)

    def hides(self, tool: AnyTool) -> str | None:
        off = self._toggles.off
        if off and (tool.name in off or (tool.category or "other") in off):
            hint = "" if self._session.owner else " The user can switch it on again."
            return f"{tool.name} is switched off for this session.{hint}"
        why = self._unavailable(tool)
        # An owner can change no setting, and is not told the operator's.
        return f"{tool.name} is not available. {_NOT_FOR_OWNERS}" if why and self._session.owner else why

    def _unavailable(self, tool: AnyTool) -> str | None:
        if tool.category == "shell" and self._environment and (why := self._environment.no_commands):
            return f"{tool.name} is not available: {why}"
        # Profiles follow a reload. Modes and rules stay as they were at the start.
        if self._current.config is not self._by_settings_of:
            self._by_settings_of, self._by_settings = self._current.config, {}
            self._has_settings = bool(
                self._config.model_fields_set or self._current.get(PROFILES).model_fields_set
            )
        why = self._hidden_by_settings(tool) if self._has_settings else None
        if why or self._terms.kept("permissions") is None:
            return why
        return self._hidden_at_turn_start(tool)

    def _resumed_config(self) -> PermissionsConfig | None:
        """What the turn began under, if it is being taken up again."""
        kept = self._terms.kept("permissions")
        if kept is not self._kept[0]:
            self._kept = kept, None if kept is None else PermissionsConfig.model_validate(kept)
        return self._kept[1]

    def _hidden_at_turn_start(self, tool: AnyTool) -> str | None:
        if not (earlier := self._resumed_config()):
            return None
        if _mode_forbids(earlier, tool):
            return f"{_read_only(tool)} {self._terms.explain('--mode ask')}"
        why = _exclusion(earlier, earlier, tool)
        return f"{why} {self._terms.explain()}" if why else self._turn_start.left_out(tool)

    def _hidden_by_settings(self, tool: AnyTool) -> str | None:
        key = (tool.name, tool.category, tool.server, tool.is_read_only)
        if key not in self._by_settings:
            if _mode_forbids(self._config, tool):
                lifts = "The user can pass --mode ask." if _has_flags() else _SETTINGS
                self._by_settings[key] = f"{_read_only(tool)} {lifts}"
            else:
                why = _exclusion(self._config, self._current.get(PROFILES), tool)
                self._by_settings[key] = why and f"{why} {_SETTINGS}"
        return self._by_settings[key]

    async def check(self, call: GuardedCall) -> Verdict | None:
        verdict = await self._strictest_verdict(call)
        if isinstance(verdict, Deny) and self._session.owner:
            return Deny(_NOT_FOR_OWNERS)
        if isinstance(verdict, Ask) and self._session.owner:
            return evolve(verdict, reason="", lifted_by="Tell the user that it was not done.")
        return verdict

    async def _strictest_verdict(self, call: GuardedCall) -> Verdict | None:
        today = await self._verdict(self._config, call)
        earlier = self._resumed_config()
        if earlier is None or earlier == self._config:
            return today
        then = self._unenforced(earlier, call) or await self._verdict(earlier, call)
        if _strictness(then) <= _strictness(today):
            return today
        if isinstance(then, Ask):
            # No flag lifts a `permissions.ask` rule, and only such a question has a reason.
            flag = None if then.reason else f"--allow {call.tool.name}"
            return evolve(then, lifted_by=self._terms.explain(flag))
        assert isinstance(then, Deny)
        return Deny(then.reason.removesuffix(_SETTINGS) + self._terms.explain())

    def _unenforced(self, earlier: PermissionsConfig, call: GuardedCall) -> Deny | None:
        """The environment keeps commands and searches only from the paths that are denied today."""
        for rule in earlier.deny:
            if rule.path and not (rule.tool or rule.server) and rule not in self._config.deny:
                kinds = {each.kind for each in call.tool.accesses(call.args, call.ctx)}
                if "run" in kinds or ("search" in kinds and rule.access != "write"):
                    return Deny(f"it could reach what permissions.deny {{{rule}}} kept it from. ")
        return None

    async def _verdict(self, config: PermissionsConfig, call: GuardedCall) -> Verdict | None:
        tool = call.tool
        if not (call.needs_permission or config.deny or config.ask):
            return None
        accesses = list(tool.accesses(call.args, call.ctx))
        runs = any(each.kind == "run" for each in accesses)
        confined = bool(runs and self._environment and await self._environment.sandboxed())
        has_rules = config.deny or config.ask or config.allow
        if has_rules and (ruling := await off_loop(self._apply_rules, config, tool, accesses, confined)):
            return ruling
        if not call.needs_permission:
            return None
        if config.mode == "auto" and self._auto_allows(tool, accesses, confined):
            return Allow()
        lifted_by = self._how_to_allow(tool, accesses, confined)
        if tool.asks_each_time:
            return Ask(lifted_by=lifted_by)  # a grant would cover every amount, and so lift the tool's limit
        options = await off_loop(grant_options, call, accesses, confined)
        return Ask(
            lifted_by=lifted_by,
            remember=partial(self._remember, options),
            granted=options.session.id in self._granted.own[self._session.id]
            or await self._is_saved(options),
            lasting=("session", "always") if options.always else ("session",),
            covers=options.notice,
        )

    def _apply_rules(
        self, config: PermissionsConfig, tool: AnyTool, accesses: Sequence[Access], confined: bool
    ) -> Verdict | None:
        for rule in (each for each in config.deny if matches_tool(each, tool)):
            # The environment keeps searches and commands from what is denied to every tool.
            if any(
                touches(rule, each, strictly=bool(rule.tool) and each.kind == "search") for each in accesses
            ):
                return Deny(f"{_denied(rule)} {_SETTINGS}")
        for rule in (each for each in config.ask if matches_tool(each, tool)):
            if not (rule.path or rule.host) or any(touches(rule, each, strictly=True) for each in accesses):
                return Ask(f"Asked for by permissions.ask {{{rule}}}.", _SETTINGS)
        allows = [rule for rule in config.allow if matches_tool(rule, tool)]
        if any(not (rule.path or rule.host) for rule in allows):
            return Allow()
        rest = [each for each in accesses if not any(covers(rule, each) for rule in allows)]
        if len(rest) == len(accesses):
            return None
        if not rest or (config.mode == "auto" and self._auto_allows(tool, rest, confined)):
            return Allow()
        return None

    def _auto_allows(self, tool: AnyTool, accesses: Sequence[Access], confined: bool) -> bool:
        """What `auto` lets go ahead."""
        routine = {"read", "search", "write", *(["run"] if confined else [])}
        return bool(tool.server or (accesses and all(each.kind in routine for each in accesses)))

    def _how_to_allow(self, tool: AnyTool, accesses: Sequence[Access], confined: bool) -> str:
        ways = ["--mode auto"] if self._auto_allows(tool, accesses, confined) else []
        hosts = "".join(
            f', add {{host = "{each.target}"}} to permissions.allow'
            for each in accesses[:3]
            if each.kind == "host"
        )
        flags = " or ".join([f"--allow {tool.name}", *ways])
        lifts = f"The user can pass {flags}{hosts}, or give a permission_callback in code."
        if not _has_flags():
            lifts = f"The program can give a permission_callback{hosts}, or allow it in its settings."
        if self._config.mode == "auto" and not confined and any(each.kind == "run" for each in accesses):
            return f"Commands are not fully sandboxed here: `minimal-agent doctor` says why. {lifts}"
        return lifts

    async def _is_saved(self, options: GrantOptions) -> bool:
        if not options.always:
            return False
        # A stored grant that names no agent is for all of its workspace's.
        for grant in await off_loop(load_grants, self._saved):
            if grant in (options.always, options.session):
                if grant.id not in self._granted.relied_on:
                    self._granted.note("saved", grant.id, grant.tool)
                return True
        return False

    async def _remember(self, options: GrantOptions, choice: str) -> None:
        if choice == "always" and options.always:
            await off_loop(self._saved.save, options.always)
            self._granted.note("saved", options.always.id, options.always.tool)
        else:
            self._granted.note("session", options.session.id, options.session.tool, session=self._session.id)


def _has_flags() -> bool:
    """Whether one of our own commands is running. Another program has no `--allow` or `--mode`."""
    click = sys.modules.get("click")
    context = click.get_current_context(silent=True) if click else None
    if context is None or "allow" not in context.params:
        return False
    return bool(context.command.callback.__module__.startswith("minimal_agent"))


def _mode_forbids(config: PermissionsConfig, tool: AnyTool) -> bool:
    # Delegating changes nothing by itself, and sub-agents pass this same guard.
    return config.mode == "read-only" and not tool.is_read_only and tool.category != "delegation"


def _read_only(tool: AnyTool) -> str:
    return f"{tool.name} can change things, and the mode is read-only."


def _exclusion(config: PermissionsConfig, profiles: PermissionsConfig, tool: AnyTool) -> str | None:
    if key := excluded(profiles, tool):
        return f"{tool.name} is left out by {key}."
    for rule in config.deny:
        if matches_tool(rule, tool) and not (rule.path or rule.host):
            return _denied(rule)
    return None


def _strictness(verdict: Verdict | None) -> int:
    if isinstance(verdict, Ask):
        return 2 if verdict.reason else 1
    return 3 if isinstance(verdict, Deny) else 0


def _denied(rule: Rule) -> str:
    return f"it matches permissions.deny {{{rule}}}."
