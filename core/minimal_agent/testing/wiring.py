"""Consumer-set gates: who really uses each service, computed from the container and the source."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import Any

from dependency_injector.providers import Factory
from pydantic import BaseModel

from .._config.layers import Config
from .._engine.session.parts import PARTS
from .._plugins.container import Component
from .._plugins.discovery import installed_plugins
from .._plugins.runtime import Runtime
from .._plugins.selection import select
from .source import Unit, units_of

Guarded = type | Callable[..., object] | property | str


def check_wiring(
    plugins: Sequence[object],
    *,
    guarded: Mapping[Any, Collection[str]] | None = None,
    shelf: Mapping[tuple[type, type], str] | None = None,
    config: Mapping[str, Any] | None = None,
) -> None:
    """Fail if these plugins, loaded together, break a rule.

    1. Each service has a consumer, and each injected parameter is read.
    2. No two services of one plugin have the same two or more consumers, unless the pair is on the
       `shelf` with a reason. Settings and guarded services are exempt.
    3. Only its declared consumers use what is `guarded`. A key is a service's class, a method or a
       property such as `Connection.send`, or a regular expression for an attribute as it is written.
    4. No shelf entry or declared consumer is stale, and there is something to check.

    A consumer is named "module.Class", or "module" for code outside any class. Dormant plugins are woken.
    With both "base" and "standard" among the `plugins`, the kernel's own services are checked too.
    """
    selection = select(plugins)
    loaded = {each.name: each.plugin for each in selection.objects}
    for name in selection.names:
        loaded[name] = loaded[name] if name in loaded else installed_plugins()[name].entry.load()
    base = select(()).names
    asked = {name for name in loaded if name in plugins or name not in base or "base" in plugins}
    tables: dict[str, Any] = {name: {} for name in asked if getattr(loaded[name], "dormant", False)}
    runtime = Runtime(selection, Config.load(overrides={**tables, **(config or {})}))
    with_kernel = "base" in plugins and "standard" in plugins
    scan = _Scan(runtime, asked | {"kernel"} if with_kernel else asked, _code_of(loaded.values()))
    guarded, shelf = guarded or {}, shelf or {}
    problems = [*scan.unused(), *scan.travelling_together(guarded, shelf), *scan.trespassers(guarded)]
    if with_kernel:
        problems += scan.unused_parts()
    if not any(component.plugin in asked for component in runtime.container.components):
        problems.append(f"rule 4: {', '.join(map(str, plugins))} registered nothing to check")
    if problems:
        raise AssertionError("\n".join(problems))


class _Scan:
    def __init__(self, runtime: Runtime, plugins: Collection[str], code: list[Unit]) -> None:
        container = runtime.container
        self._components = [each for each in container.components if each.plugin in plugins and each.provider]
        self._services = {kind: each for kind, each in container.services.items() if each.plugin in plugins}
        self._code = code
        self._consumers: dict[type, set[str]] = {}
        users = [(each, {*each.needs.values(), *each.call_needs.values()}) for each in container.components]
        for kind, service in container.services.items():
            wired = {_name(user) for user, needs in users if service in needs}
            looking_up = {unit.name for unit in code if kind.__name__ in unit.asks_for}
            self._consumers[kind] = wired | looking_up

    def unused(self) -> Iterator[str]:
        for kind in self._services:
            if not self._consumers[kind]:
                yield f"rule 1: nothing uses the service {kind.__name__}"
        for component in self._components:
            made = _made(component)
            for key in (*(f"__init__.{name}" for name in component.needs), *component.call_needs):
                method, _, parameter = key.partition(".")
                if not self._is_read(made, method, parameter):
                    yield f"rule 1: {_name(component)} takes {parameter!r} and never reads it"

    def unused_parts(self) -> Iterator[str]:
        """The same rule for what the session's container declares."""
        parts = PARTS.providers
        taken = {needed for part in parts.values() for needed in part.related}
        for name, part in parts.items():
            reads = (read for unit in self._code for read in unit.reads_of(name))
            is_fetched = any(ast.unparse(read.value).lower().endswith("parts") for read in reads)
            if not (part in taken or part in PARTS.injectable.values() or is_fetched):
                yield f"rule 1: nothing uses the session's part {name!r}"
            if isinstance(part, Factory):
                made: Any = part.provides
                given = inspect.signature(made).bind_partial(*part.args, **part.kwargs)
                for parameter in given.arguments:
                    if not self._is_read(made, "__init__", parameter):
                        yield f"rule 1: {made.__qualname__} takes {parameter!r} and never reads it"

    def travelling_together(
        self, guarded: Collection[object], shelf: Mapping[tuple[type, type], str]
    ) -> Iterator[str]:
        plain = [kind for kind in self._services if kind not in guarded and not issubclass(kind, BaseModel)]
        twins = {
            frozenset((a, b))
            for a, b in combinations(plain, 2)
            if self._services[a].plugin == self._services[b].plugin
            and len(self._consumers[a]) > 1
            and self._consumers[a] == self._consumers[b]
        }
        for pair in twins - {frozenset(pair) for pair, reason in shelf.items() if reason.strip()}:
            yield f"rule 2: {_both(pair)} have the same consumers. Bundle them, or shelve the pair"
        for pair in set(map(frozenset, shelf)) - twins:
            yield f"rule 4: the shelf entry for {_both(pair)} is stale"

    def trespassers(self, guarded: Mapping[Guarded, Collection[str]]) -> Iterator[str]:
        for key, declared in guarded.items():
            label, actual = _label(key), self._users_of(key)
            if isinstance(key, type) and key not in self._consumers:
                yield f"rule 4: {label} is guarded, but is no service"
            for name in sorted(actual.difference(declared)):
                yield f"rule 3: {name} uses {label}, and is not declared"
            for name in sorted({*declared} - actual):
                yield f"rule 4: {name} is declared for {label}, and does not use it"

    def _users_of(self, key: Guarded) -> set[str]:
        if isinstance(key, type):
            return self._consumers.get(key, set())
        if isinstance(key, str):
            return {unit.name for unit in self._code if _matches(unit, key)}
        return {unit.name for unit in self._code if unit.may_use(key)}

    def _is_read(self, made: Any, method: str, parameter: str) -> bool:
        nodes = _nodes_of(getattr(made, method) if isinstance(made, type) else made)
        loads = [node for node in nodes if isinstance(node, ast.Name) and node.id == parameter]
        targets = [target for node in nodes for target, value in _assignments(node) if value in loads]
        kept = [target.attr for target in targets if isinstance(target, ast.Attribute)]
        # If it is only kept on the object, some code must read it from there.
        return len(loads) > len(kept) or any(self._is_attribute_read(made, name) for name in kept)

    def _is_attribute_read(self, made: Any, name: str) -> bool:
        if any(name in _attributes_read_by(base) for base in getattr(made, "__mro__", ())[:-1]):
            return True
        reads = (read for unit in self._code for read in unit.reads_of(name))
        return not name.startswith("_") and any(ast.unparse(read.value) != "self" for read in reads)


def _code_of(plugins: Iterable[object]) -> list[Unit]:
    """The kernel and the plugins. Ours share helpers, so their whole package counts."""
    packages = {"minimal_agent"}
    for plugin in plugins:
        module = plugin.__name__ if inspect.ismodule(plugin) else plugin.__module__
        packages.add("minimal_agent_plugins" if module.startswith("minimal_agent_plugins.") else module)
    units = (unit for package in packages for unit in units_of(package))
    return [unit for unit in units if not unit.name.startswith("minimal_agent.testing.")]


def _label(key: Any) -> str:
    if isinstance(key, str):
        return key
    return str(key.__name__ if isinstance(key, type) else getattr(key, "fget", key).__qualname__)


def _made(component: Component) -> Any:
    return getattr(component.made_from, "function", component.kind)


def _name(component: Component) -> str:
    return f"{_made(component).__module__}.{_made(component).__qualname__}"


def _both(pair: Iterable[type]) -> str:
    return " and ".join(sorted(kind.__name__ for kind in pair))


def _matches(unit: Unit, pattern: str) -> bool:
    return any(re.search(pattern, ast.unparse(node)) for nodes in unit.attributes.values() for node in nodes)


def _assignments(node: ast.AST) -> Iterable[tuple[ast.AST, ast.AST | None]]:
    """Each target, with its value."""
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets), *_], value=ast.Tuple(elts=values)):
            return zip(targets, values, strict=False)
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            return [(target, node.value)]
    return []


@cache
def _nodes_of(function: Any) -> list[ast.AST]:
    try:
        source = textwrap.dedent(inspect.getsource(inspect.unwrap(function)))
    except OSError:  # a dataclass's constructor, which keeps each parameter under its own name
        names = list(inspect.signature(function).parameters)[1:]
        source = "\n".join(f"self.{name} = {name}" for name in names)
    return list(ast.walk(ast.parse(source)))


@cache
def _attributes_read_by(kind: type) -> set[str]:
    try:
        nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind))))
    except (OSError, TypeError):  # built in
        return set()
    return {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)}
