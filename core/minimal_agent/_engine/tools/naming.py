"""The name that each tool gets: the operator's choice, or a prefix where two want the same."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from weakref import WeakKeyDictionary

from attrs import define, evolve

from ..._config.kernel import AgentSettings, ToolChoices, WrittenToolChoices
from ..._config.layers import Config
from ..._plugins.discovery import KERNEL, installed_plugins, is_base
from ..._values.credentials import scrub_credentials
from ...errors import ConfigError, suggestion
from .base import AnyTool
from .origin import Origin, named, origin_of

OWN = "the agent's tools"
_NAMINGS: "WeakKeyDictionary[Config, Naming]" = WeakKeyDictionary()


@define(eq=False)
class Claim:
    """A tool, and the name that it is to have."""

    plugin: str | None
    tool: AnyTool
    name: str
    origin: Origin | None = None
    yields: bool = False
    """Whether it takes a prefix in a clash."""
    clashed: bool = False

    @property
    def owner(self) -> str:
        return f"the plugin {self.plugin!r}" if self.plugin else OWN

    def __str__(self) -> str:
        made_from = self.tool if hasattr(self.tool, "__qualname__") else self.tool.__class__
        return f"{made_from.__module__}.{getattr(made_from, '__qualname__', '')} from {self.owner}"


class Naming:
    """What one set of settings says of the plugins' tools."""

    def __init__(self, config: Config, selected: Collection[str]) -> None:
        self._installed = installed_plugins()
        self._said: set[str] = set()
        self.choices: dict[str, ToolChoices] = {}
        self._trusted: dict[str, ToolChoices] = {}
        self._written: list[tuple[str, ToolChoices]] = []
        layers = [layer for layer in config.layers if "plugin_tools" in layer.values]
        if layers:
            self.choices = dict(config.table("", AgentSettings).plugin_tools)
            self._trusted = dict(config.trusted_only().table("", AgentSettings).plugin_tools)
            for layer in layers:
                self._written += Config([layer]).table("", WrittenToolChoices).plugin_tools.items()
        known = {*self._installed, *selected}
        for plugin in sorted(self.choices.keys() - known):
            problem = f"plugin_tools.{plugin}: there is no such plugin."
            if get_close_matches(plugin.lower(), known, cutoff=0.75):
                raise ConfigError(f"{problem} {suggestion(plugin, known)}")
            self.notice(f"{problem} Install it, or remove the table.")

    @classmethod
    def of(cls, config: Config, selected: Collection[str]) -> "Naming":
        if config not in _NAMINGS:
            _NAMINGS[config] = cls(config, selected)
        return _NAMINGS[config]

    def is_third_party(self, plugin: str) -> bool:
        installed = self._installed.get(plugin)
        return not installed.first_party if installed else plugin != KERNEL

    def notice(self, text: str) -> None:
        """Once, however many sessions and turns meet it."""
        if text not in self._said:
            self._said.add(text)
            logging.getLogger("minimal_agent").warning("%s", scrub_credentials(text))

    def check_spelling(self, plugin: str, names: Collection[str], *, complete: bool) -> None:
        """Unless the names are `complete`, one that is like none of them may be a tool that is away."""
        choices = self.choices[plugin]
        for key, written in (("rename", choices.rename), ("leave_out", choices.leave_out)):
            for name in (each for each in written if each not in names):
                problem = f"plugin_tools.{plugin}.{key}: the plugin has no tool {name!r}."
                if complete or get_close_matches(name, names, cutoff=0.8):
                    raise ConfigError(f"{problem} {suggestion(name, names)}")
                self.notice(f"{problem} The setting holds if one comes.")

    def settle(
        self, tools: Iterable[tuple[str | None, AnyTool]], unknown: Collection[str] = ()
    ) -> list[Claim]:
        """The tools that stay, in their order. No name depends on that order. None is the program."""
        claims = [self._claim(plugin, tool) for plugin, tool in tools]
        if self.choices:
            claims = [each for each in claims if not _is_left_out(each, self._trusted)]
            _refuse_swaps(claims)
        if len({each.name for each in claims}) < len(claims):
            claims = self._settle_clashes(claims)
        if self.choices:  # only now, so that an untrusted file frees no name for another tool
            claims = [each for each in claims if not _is_left_out(each, self.choices)]
        for each in claims:
            if each.origin and each.yields and not each.clashed and any(by != each.plugin for by in unknown):
                each.origin = evolve(each.origin, unsettled=True)
                self.notice(
                    f"The tools of {', '.join(sorted(set(unknown)))} have never all loaded here, so their "
                    "names are not known. Until they do, an allow rule holds for another plugin's tool only "
                    'if it names the plugin, as in {plugin = "PLUGIN", tool = "TOOL"}.'
                )
            if each.origin and each.plugin and (each.name != each.tool.name or self._needs_origin(each)):
                each.tool = named(each.tool, each.name, each.origin, clashed=each.clashed)
        return claims

    def _needs_origin(self, claim: Claim) -> bool:
        return bool(claim.origin and (claim.origin.aliases or self.is_third_party(claim.origin.plugin)))

    def _claim(self, plugin: str | None, tool: AnyTool) -> Claim:
        name = tool.name
        if plugin is None:
            return Claim(None, tool, name)
        is_foreign = self.is_third_party(plugin) or bool(tool.server)
        if not (is_foreign or plugin in self.choices):
            return Claim(plugin, tool, name)
        choices = self.choices.get(plugin)
        chosen = choices.name_for(name) if choices else name
        if chosen != name and not is_foreign and (is_base(plugin) or tool.category in ("files", "shell")):
            raise ConfigError(
                f"plugin_tools.{plugin}: {name} cannot be renamed, since the prompt and the rules rely on "
                "its name. Rename the other tool, or leave this one out."
            )
        aliases = {each.name_for(name) for owner, each in self._written if owner == plugin} - {name}
        origin = Origin(plugin, name, self._installed.get(plugin), frozenset(aliases))
        is_pinned = bool(choices and choices.rename.get(name) == name)
        return Claim(plugin, tool, chosen, origin, yields=(is_foreign or chosen != name) and not is_pinned)

    def _settle_clashes(self, claims: list[Claim]) -> list[Claim]:
        claims = self._without_twins(claims)
        wanted = {each: each.name for each in claims}
        for is_last_try in (False, True):
            for group in _clashes(claims):
                _refuse_taken_name(group)
                for each in group:
                    if each.yields and each.origin:
                        each.name = each.origin.unique_name if is_last_try else each.origin.prefix + each.name
                        each.clashed = True
        for first, second, *_ in _clashes(claims):
            raise ConfigError(
                f"Two tools are named {first.name!r}: {first} and {second}. Rename or leave out one."
            )
        moved = sorted(f"{wanted[each]} of {each.owner} is {each.name}" for each in claims if each.clashed)
        if moved:
            more = f", and {len(moved) - 10} more" if len(moved) > 10 else ""
            self.notice(
                f"Some tools want the same name, so {', '.join(moved[:10])}{more}. Allow rules need the new "
                "names. To choose others, set rename or prefix in [plugin_tools.PLUGIN]."
            )
        return claims

    def _without_twins(self, claims: list[Claim]) -> list[Claim]:
        """Nothing tells apart two tools that one plugin gives the same name, so neither may have a grant."""
        groups: defaultdict[object, list[Claim]] = defaultdict(list)
        for each in claims:
            if each.plugin and self.is_third_party(each.plugin):
                groups[each.plugin, each.tool.name].append(each)
        dropped: set[Claim] = set()
        for first, *others in groups.values():
            dropped.update(others)
            if any(each.tool is not first.tool for each in others):
                dropped.add(first)
                self.notice(f"Two tools of {first.owner} are named {first.tool.name!r}. Both are left out.")
        return [each for each in claims if each not in dropped]


def _is_left_out(claim: Claim, choices: dict[str, ToolChoices]) -> bool:
    return claim.plugin in choices and claim.tool.name in choices[claim.plugin or ""].leave_out


def _clashes(claims: Iterable[Claim]) -> list[list[Claim]]:
    groups: defaultdict[str, list[Claim]] = defaultdict(list)
    for each in claims:
        groups[each.name].append(each)
    return [group for group in groups.values() if len(group) > 1]


def _refuse_taken_name(group: Sequence[Claim]) -> None:
    """The operator asked for a name that will never be free. A third party's clash is not their mistake."""
    chosen = [each for each in group if each.name != each.tool.name and not each.clashed]
    holders = [each for each in group if not (each.yields or origin_of(each.tool))]
    if chosen and (holder := next(iter([*holders, *chosen[1:]]), None)):
        raise _taken(chosen[0], holder)


def _refuse_swaps(claims: Sequence[Claim]) -> None:
    """The rules that were written for a name would go with it to the other tool."""
    renamed = {each.tool.name: each for each in claims if each.name != each.tool.name}
    for each in claims:
        if each.name != each.tool.name and each.name in renamed:
            raise _taken(each, renamed[each.name])


def _taken(claim: Claim, holder: Claim) -> ConfigError:
    return ConfigError(
        f"plugin_tools.{claim.plugin}: {claim.tool.name} cannot be named {claim.name!r}, since "
        f"{holder.tool.name} of {holder.owner} has that name. Choose another."
    )
