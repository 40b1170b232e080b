"""Reading and checking the rules in the settings."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from attrs import asdict, evolve, frozen

from minimal_agent import ConfigError
from minimal_agent.config import Config, Current, Loader
from minimal_agent.errors import suggestion
from minimal_agent.plugins import off_loop
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins._shared.templates.api import names_in

from .api import EventKind, EventKinds, HookEvent, Matcher, PipelineNames
from .config import HooksConfig, LayerRules, RuleConfig

SESSION = "session"


@frozen
class Rule:
    config: RuleConfig
    matches: Matcher
    name: str
    layer: str

    @classmethod
    def of(cls, config: RuleConfig, matches: Matcher, layer: str) -> "Rule":
        # By content, so that a switch stays with its rule when others are added above it.
        digest = hashlib.sha256(config.model_dump_json(exclude_defaults=True).encode()).hexdigest()
        return cls(config, matches, (config.name or f"{matches.on}-{digest[:6]}").lower(), layer)


@frozen(kw_only=True)
class MatcherAbove(Matcher):
    """For a rule in a file above the workspace, whose paths start at that file's folder."""

    folder: Path
    workspace: Path

    def __call__(self, event: HookEvent) -> bool:
        if isinstance(written := event.fields.get("path"), str):
            path = self.workspace / written
            if path.is_relative_to(self.folder):
                relative = path.relative_to(self.folder).as_posix()
                event = evolve(event, fields={**event.fields, "path": relative})
        return Matcher.__call__(self, event)


@frozen
class Loaded:
    settings: HooksConfig
    by_event: Mapping[str, list[Rule]]


class RuleBook:
    lifetime = "process"

    def __init__(self, current: Current, kinds: EventKinds, pipelines: PipelineNames | None = None) -> None:
        self._current = current
        self._kinds = kinds
        self._pipelines = pipelines
        self._loader = Loader("hooks", self._load)
        self._warned: set[str] = set()

    @property
    def loaded(self) -> Loaded:
        return self._current.get(self._loader)

    async def __aenter__(self) -> Self:
        """A bad rule shows here, before anything runs."""
        if any("hooks" in layer.values for layer in self._current.config.layers):
            await off_loop(self._current.get, self._loader)
        else:
            self._current.get(self._loader)
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def running(self, host: object) -> Self:
        """So that `serve` and `chat` do not start with a bad rule."""
        return self

    def check(self, rule: RuleConfig) -> EventKind:
        """For a rule that is in no file. It may block."""
        config = self._current.config
        kinds = self._kinds.under(config)
        return kinds[self._checked(rule, kinds, config, "rule").on]

    def _load(self, config: Config) -> Loaded:
        self._keep_checks(config)
        settings = config.table("hooks", HooksConfig)
        kinds = self._kinds.under(config) if settings.rules else {}
        by_event: dict[str, list[Rule]] = {}
        named: dict[str, str] = {}
        for layer in config.layers if settings.rules else ():
            for index, each in enumerate(Config([layer]).table("hooks", LayerRules).rules):
                where = f"{layer.name}: hooks.rules.{index}"
                if layer.once_trusted and _is_check(each):
                    raise _needs_trust_again(layer.name)
                if not layer.trusted and (each.push is None or each.session):
                    self._ignored(where)
                    continue
                matcher = self._checked(each, kinds, config, where)
                if layer.inherited and layer.directory and config.workspace:
                    parts = asdict(matcher, recurse=False)
                    matcher = MatcherAbove(**parts, folder=layer.directory, workspace=config.workspace)
                rule = Rule.of(each, matcher, layer.name)
                if each.name and named.setdefault(rule.name, where) != where:
                    raise ConfigError(f"{where}.name: {each.name!r} is taken by {named[rule.name]}.")
                by_event.setdefault(rule.matches.on, []).append(rule)
        return Loaded(settings, by_event)

    def _keep_checks(self, config: Config) -> None:
        """An edit takes a file's trust away, which must not switch off the programs that deny calls."""
        distrusted = {layer.name for layer in config.layers if not layer.trusted}
        for old in self._current.config.layers:
            if old.trusted and old.name in distrusted:
                rules = Config([old]).table("hooks", LayerRules).rules
                if any(map(_is_check, rules)):
                    raise _needs_trust_again(old.name)

    def _checked(
        self, rule: RuleConfig, kinds: Mapping[str, EventKind], config: Config, where: str
    ) -> Matcher:
        matcher = Matcher.checked(rule.on, rule.match, kinds, where)
        known = {*kinds[matcher.on].fields, "event", "session_id"}
        if rule.push:
            _check_names(rule.push, known, f"{where}.push")
        if rule.when:
            _check_names(f"{{{{ ({rule.when}) }}}}", known, f"{where}.when")
        if rule.pipeline is not None:
            try:
                self._check_pipeline(rule.pipeline, matcher.on, config)
            except ConfigError as error:
                raise ConfigError(f"{where}.pipeline: {error}") from None
        return matcher

    def _check_pipeline(self, name: str, on: str, config: Config) -> None:
        if on == "session_end":
            raise ConfigError("A session that is ending cannot run a pipeline.")
        if self._pipelines is None:
            raise ConfigError("The 'pipelines' plugin is not selected.")
        if name not in (names := list(self._pipelines.names(config))):
            raise ConfigError(f"There is no pipeline {name!r}. {suggestion(name, names)}")

    def _ignored(self, where: str) -> None:
        if where not in self._warned:  # the files are read again at every turn
            self._warned.add(where)
            log.warning(
                "%s is not applied, because the file is not trusted. Read it, then run: minimal-agent trust",
                where,
            )


def _is_check(rule: RuleConfig) -> bool:
    return bool(rule.exec) and rule.on.strip().lower() == "before_tool"


def _needs_trust_again(file: str) -> ConfigError:
    return ConfigError(f"{file} has changed, and its before_tool rules need trust. Run: minimal-agent trust")


def _check_names(template: str, known: set[str], where: str) -> None:
    try:
        unknown = sorted(names_in(template) - known)
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from None
    if unknown:
        raise ConfigError(f"{where}: The event has no field {unknown[0]!r}. {suggestion(unknown[0], known)}")
