"""The one decision, behind both what is offered and what is enforced."""

import json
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

from .config import Mode, PermissionsConfig, Rule
from .confinement import Confinement
from .grants import Grants, standing_grants
from .modes import Modes
from .names import matches, switch_names
from .profiles import Toggles, excluded
from .reach import GrantOptions, grant_options, stays_in
from .rules import Target, is_allowed, matches_tool, touches
from .scratch import ScratchWorkspace
from .session import SessionGrants
from .terms import PROFILES, TurnStart

_SETTINGS = "Only the user can lift that, by changing the settings."
_SPELL_OUT = "Spell the command out, with no variable or substitution for its first words."
_NOT_FOR_OWNERS = "This service does not allow it."
_PAST_THE_SANDBOX = ("network", "outside")


@define(eq=False)
class Permissions(ToolGuard):
    knows_origins = True

    _config: PermissionsConfig
    _session: SessionView
    _current: Current
    _toggles: Toggles
    _saved: Grants
    _granted: SessionGrants
    _terms: TurnTerms
    _turn_start: TurnStart
    _modes: Modes
    _confinement: Confinement
    _environment: Environment | None = None
    _scratch: ScratchWorkspace | None = None

    _kept: tuple[object, PermissionsConfig | None] = field(init=False, default=(None, None))

    @property
    def hiding_inputs(self) -> object:
        kept = self._terms.kept("permissions")
        return (
            tuple(self._toggles.off),
            self._environment and self._environment.no_commands,
            self._confinement.is_enforced,
            self._current.get(PROFILES),
            None if kept is None else (kept, self._session.live and self._terms.kept("selection")),
        )

    def hides(self, tool: AnyTool) -> str | None:
        off = self._toggles.off
        if off and not off.isdisjoint(switch_names(tool)):
            hint = "" if self._session.owner else " The user can switch it on again."
            return f"{tool.name} is switched off for this session.{hint}"
        why = self._unavailable(tool)
        # An owner can change no setting, and is not told the operator's.
        return f"{tool.name} is not available. {_NOT_FOR_OWNERS}" if why and self._session.owner else why

    def _unavailable(self, tool: AnyTool) -> str | None:
        if tool.category == "shell" and self._environment and (why := self._environment.no_commands):
            return f"{tool.name} is not available: {why}"
        return self._hidden_by_settings(tool) or self._hidden_at_turn_start(tool)

    def _resumed_config(self) -> PermissionsConfig | None:
        """What the turn began under, if it is being taken up again."""
        kept = self._terms.kept("permissions")
        if kept is None:
            return None
        if kept is not self._kept[0]:
            self._kept = kept, PermissionsConfig.model_validate(kept)
        return self._kept[1]

    def _hidden_at_turn_start(self, tool: AnyTool) -> str | None:
        if not (earlier := self._resumed_config()):
            return None
        if self._mode_hides(earlier, tool):
            return f"{_read_only(tool)} {self._terms.explain('--mode ask')}"
        why = _exclusion(earlier, earlier, tool)
        return f"{why} {self._terms.explain()}" if why else self._turn_start.left_out(tool)

    def _hidden_by_settings(self, tool: AnyTool) -> str | None:
        # Profiles follow a reload. Modes and rules stay as they were at the start.
        profiles = self._current.get(PROFILES)
        if not (self._config.model_fields_set or profiles.model_fields_set):
            return None
        if self._mode_hides(self._config, tool):
            lifts = "The user can pass --mode ask." if _has_flags() else _SETTINGS
            return f"{_read_only(tool)} {lifts}"
        why = _exclusion(self._config, profiles, tool)
        return why and f"{why} {_SETTINGS}"

    def _mode_hides(self, config: PermissionsConfig, tool: AnyTool) -> bool:
        """Only the settings' mode hides tools. If /mode did, each change would cost the provider's cache."""
        return config.mode == "read-only" and _changes_things(tool) and not self._can_confine(tool)

    def _can_confine(self, tool: AnyTool) -> bool:
        return tool.can_run_read_only and self._confinement.is_enforced

    async def check(self, call: GuardedCall) -> Verdict | None:
        mode = self._modes.current
        is_known = mode == "plan" or self._modes.chosen  # even to an owner
        if is_known and (refusal := await self._refusal_by_mode(mode, call)):
            return refusal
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
        if isinstance(then, Ask) and isinstance(today, Ask):
            read_only = then.read_only or today.read_only
            then, today = evolve(then, read_only=read_only), evolve(today, read_only=read_only)
        if _strictness(then) <= _strictness(today):
            return today
        if isinstance(then, Ask):
            # No flag lifts a `permissions.ask` rule, and such a question has a reason.
            flag = None if then.reason else f"--allow {call.tool.name}"
            return evolve(then, lifted_by=self._terms.explain(flag))
        assert isinstance(then, Deny)
        return Deny(f"{then.reason.removesuffix(_SETTINGS).rstrip()} {self._terms.explain()}")

    def _unenforced(self, earlier: PermissionsConfig, call: GuardedCall) -> Deny | None:
        """The environment keeps commands and searches only from the paths that are denied today."""
        for rule in earlier.deny:
            if rule.path and not (rule.tool or rule.server) and rule not in self._config.deny:
                kinds = {each.kind for each in call.tool.accesses(call.args, call.ctx)}
                if "run" in kinds or ("search" in kinds and rule.access != "write"):
                    return Deny(f"it could reach what permissions.deny {{{rule}}} kept it from. ")
        return None

    async def _refusal_by_mode(self, mode: Mode, call: GuardedCall) -> Deny | None:
        tool = call.tool
        if not _forbids_writes(mode, tool):
            return None
        what = f"{tool.name} can change things"
        if tool.can_run_read_only and await self._confinement.check():
            if _only_reads(tool.accesses(call.args, call.ctx)):
                return None
            what = "this command needs to write, or to reach beyond the sandbox"
        lifts = "Present your plan first." if mode == "plan" else "Only the user can change the mode."
        return Deny(f"{what}, and the mode is {mode}. {lifts}")

    async def _verdict(self, config: PermissionsConfig, call: GuardedCall) -> Verdict | None:
        tool, mode = call.tool, self._modes.under(config)
        read_only = _forbids_writes(mode, tool)
        if not (call.needs_permission or config.deny or config.ask or read_only):
            return None
        if refusal := await self._refusal_by_mode(mode, call):
            return refusal
        accesses = list(tool.accesses(call.args, call.ctx))
        runs = any(each.kind == "run" for each in accesses)
        confined = bool(runs and self._environment and await self._environment.sandboxed())
        if (config.deny or config.ask) and (objection := await off_loop(_objection, config, tool, accesses)):
            return evolve(objection, read_only=read_only) if isinstance(objection, Ask) else objection
        waived = mode != "auto" and await self._may_run_unasked(config, tool, accesses)
        if read_only:
            return Ask(lifted_by=_SETTINGS, waived=waived, read_only=True)
        rest = await off_loop(_not_allowed, config, tool, accesses, confined) if config.allow else accesses
        if rest is None:
            return Allow()
        if not (call.needs_permission or len(rest) < len(accesses)):
            return None
        if self._scratch:
            folder = self._scratch.path
            if call.ctx.session.workspace_root == folder and await off_loop(stays_in, folder, rest, confined):
                return Allow()
        elif mode == "auto" and self._auto_allows(tool, rest, confined):
            # What a person chose is like a grant: it does not overrule a program's callback.
            return Allow() if config.mode == "auto" else Ask(granted=True)
        if not call.needs_permission:
            return None
        return evolve(await self._question(call, accesses, confined), waived=waived)

    async def _may_run_unasked(
        self, config: PermissionsConfig, tool: AnyTool, accesses: Sequence[Access]
    ) -> bool:
        if not (tool.can_run_read_only and _only_reads(accesses)):
            return False
        if any(map(_limits_some_reads, (*config.deny, *config.ask))):
            return False
        return await self._confinement.check()

    async def _question(self, call: GuardedCall, accesses: Sequence[Access], confined: bool) -> Ask:
        lifted_by = self._how_to_allow(call.tool, accesses, confined)
        if call.tool.asks_each_time:
            return Ask(lifted_by=lifted_by)  # a grant would cover every amount, and so lift the tool's limit
        options = await off_loop(grant_options, call, accesses, confined)
        altered = ", ".join(name for each in accesses for name in each.altered)
        warning = f"Earlier commands changed this shell: {altered}." if altered and confined else ""
        if options is None:
            return Ask(warning, lifted_by)
        if options.loss:
            reason = "\n".join(filter(None, [warning, f"{options.loss} So it is asked about each time."]))
            return Ask(reason, lifted_by, granted=await self._is_granted(options))
        return Ask(
            lifted_by=lifted_by,
            remember=partial(self._remember, call.tool.name, options),
            granted=await self._is_granted(options),
            lasting=("session", "always") if options.always else ("session",),
            covers="\n".join(filter(None, [warning, options.notice])),
            labels=options.labels,
        )

    def _auto_allows(self, tool: AnyTool, accesses: Sequence[Access], confined: bool) -> bool:
        """What `auto` lets go ahead."""
        routine = {"read", "search", "write", *(["run"] if confined else [])}
        return bool(tool.server or (accesses and all(each.kind in routine for each in accesses)))

    def _how_to_allow(self, tool: AnyTool, accesses: Sequence[Access], confined: bool) -> str:
        ways = ["--mode auto"] if not self._scratch and self._auto_allows(tool, accesses, confined) else []
        hosts = "".join(
            f', add {{host = "{each.target}"}} to permissions.allow'
            for each in accesses[:3]
            if each.kind == "host"
        )
        allow = f"--allow {tool.name}"
        for each in accesses if confined else ():
            if each.kind == "network":
                allow += f" --allow {tool.name}:network"
            elif each.kind == "outside":
                allow += (
                    f' with {{tool = "{tool.name}", path = {json.dumps(each.target)}}} in permissions.allow'
                )
        flags = " or ".join([allow, *ways])
        lifts = f"The user can pass {flags}{hosts}, or give a permission_callback in code."
        if not _has_flags():
            lifts = f"The program can give a permission_callback{hosts}, or allow it in its settings."
        if self._modes.current == "auto" and not confined and any(each.kind == "run" for each in accesses):
            return f"Commands are not fully sandboxed here: `minimal-agent doctor` says why. {lifts}"
        return lifts

    async def _is_granted(self, options: GrantOptions) -> bool:
        own = self._granted.own[self._session.id]
        if any(grant.id in own for grant in options.covering):
            return True
        if not options.always:
            return False
        # A stored grant that names no agent is for all of its workspace's.
        wanted = {grant.id for each in (options.covering, *options.by_command) for grant in each}
        saved = await standing_grants(self._saved, wanted)
        for needs in ([options.covering], options.by_command):
            found = [next((grant for grant in each if grant.id in saved), None) for each in needs]
            if found and all(found):
                for grant in filter(None, found):
                    if grant.id not in self._granted.relied_on:
                        self._granted.note("saved", grant.id, grant.tool)
                return True
        return False

    async def _remember(self, tool: str, options: GrantOptions, choice: str) -> None:
        if choice == "always" and options.always:
            for grant in options.always:
                await off_loop(self._saved.save, grant)
                self._granted.note("saved", grant.id, grant.tool)
        else:
            grant = options.session
            covers = self._session.redact(str(grant).removeprefix(tool).strip())
            self._granted.note("session", grant.id, tool, session=self._session.id, covers=covers)


def _has_flags() -> bool:
    """Whether one of our own commands is running. Another program has no `--allow` or `--mode`."""
    click = sys.modules.get("click")
    context = click.get_current_context(silent=True) if click else None
    if context is None or "allow" not in context.params:
        return False
    return bool(context.command.callback.__module__.startswith("minimal_agent"))


def _changes_things(tool: AnyTool) -> bool:
    # Delegating changes nothing by itself, and sub-agents pass this same guard.
    return not tool.is_read_only and tool.category != "delegation"


def _forbids_writes(mode: Mode, tool: AnyTool) -> bool:
    return mode in ("read-only", "plan") and _changes_things(tool)


def _only_reads(accesses: Sequence[Access]) -> bool:
    return bool(accesses) and all(each.read_only for each in accesses)


def _limits_some_reads(rule: Rule) -> bool:
    """Whether a command would be a way round it. The sandbox hides only what is denied to every tool."""
    if rule.is_for_whole_tool:
        return not (rule.server or rule.plugin) and matches("read_file", [rule.tool or ""])
    return bool(rule.path and rule.tool and not rule.server and rule.access != "write")


def _objection(config: PermissionsConfig, tool: AnyTool, accesses: Sequence[Access]) -> Deny | Ask | None:
    """What the deny and ask rules say. It looks at the disk."""
    denies = [each for each in config.deny if matches_tool(each, tool)]
    targets = [Target(each) for each in accesses]
    for rule in denies:
        for each in targets:
            # The environment keeps searches and commands from what is denied to every tool.
            if touches(rule, each, strictly=bool(rule.tool) and each.access.kind == "search"):
                return Deny(f"{_denied(rule)} {_SETTINGS}")
    for rule in denies:
        if rule.command and any(touches(rule, each, strictly=True) for each in targets):
            return Ask(f"Its words do not show whether it runs permissions.deny {{{rule}}}.", _SPELL_OUT)
    for rule in (each for each in config.ask if matches_tool(each, tool)):
        if rule.is_for_whole_tool or any(touches(rule, each, strictly=True) for each in targets):
            return Ask(f"Asked for by permissions.ask {{{rule}}}.", _SETTINGS)
    return None


def _not_allowed(
    config: PermissionsConfig, tool: AnyTool, accesses: Sequence[Access], confined: bool
) -> list[Access] | None:
    """What no allow rule covers, or None if they allow the whole call. It looks at the disk."""
    allows = [rule for rule in config.allow if matches_tool(rule, tool, allowing=True)]
    whole = [rule for rule in allows if rule.is_for_whole_tool]
    if any(not confined or rule.tool == "*" for rule in whole):
        return None
    if whole:  # consent to sandboxed commands is none to leaving the sandbox
        allows = [rule for rule in allows if rule not in whole]
        accesses = [each for each in accesses if each.kind in _PAST_THE_SANDBOX]
        if not accesses:
            return None
    rest = [each for each in accesses if not is_allowed(allows, each)]
    return None if accesses and not rest else rest


def _read_only(tool: AnyTool) -> str:
    return f"{tool.name} can change things, and the mode is read-only."


def _exclusion(config: PermissionsConfig, profiles: PermissionsConfig, tool: AnyTool) -> str | None:
    if key := excluded(profiles, tool):
        return f"{tool.name} is left out by {key}."
    for rule in config.deny:
        if matches_tool(rule, tool) and rule.is_for_whole_tool:
            return _denied(rule)
    return None


def _strictness(verdict: Verdict | None) -> int:
    if isinstance(verdict, Ask):
        return 3 if verdict.reason else 1 if verdict.waived or verdict.granted else 2
    return 4 if isinstance(verdict, Deny) else 0


def _denied(rule: Rule) -> str:
    return f"it matches permissions.deny {{{rule}}}."
