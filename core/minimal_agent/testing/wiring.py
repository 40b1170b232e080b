"""Consumer-set gates: who really uses each service, computed from the container and the source."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from .._config.layers import Config
from .._plugins.container import Component
from .._plugins.discovery import installed_plugins
from .._plugins.runtime import Runtime
from .._plugins.selection import select

_INJECTED = ("invoke", "validate", "gather")


def check_wiring(
    plugins: Sequence[str],
    *,
    guarded: Mapping[type | str, Collection[str]] | None = None,
    shelf: Mapping[tuple[type, type], str] | None = None,
    config: Mapping[str, Any] | None = None,
) -> None:
    """Fail if these plugins, loaded together, break a rule.

    1. Each service has a consumer, and each injected parameter is read.
    2. No two services of one plugin have the same two or more consumers, unless the pair is on the
       `shelf` with a reason. Settings and guarded services are exempt.
    3. Only its declared consumers use a `guarded` service. A key is the service's class, or a regular
       expression for code that reaches something outside the container.
    4. No shelf entry or declared consumer is stale, and there is something to check.

    A consumer is named "module.Class", or "module" for code outside any class.
    """
    selection = select(plugins)
    runtime = Runtime(selection, Config.load(overrides=config))
    asked = {
        name
        for name in selection.names
        if name in plugins or name not in select(()).names or "base" in plugins
    }
    scan = _Scan(runtime, asked)
    guarded, shelf = guarded or {}, shelf or {}
    problems = [*scan.unused(), *scan.travelling_together(guarded, shelf), *scan.trespassers(guarded)]
    if not any(component.plugin in asked for component in runtime.container.components):
        problems.append(f"rule 4: {', '.join(plugins)} registered nothing to check")
    if problems:
        raise AssertionError("\n".join(problems))


class _Scan:
    def __init__(self, runtime: Runtime, plugins: Collection[str]) -> None:
        container = runtime.container
        self._components = [each for each in container.components if each.plugin in plugins and each.provider]
        self._services = {kind: each for kind, each in container.services.items() if each.plugin in plugins}
        packages = [
            "minimal_agent",
            *(installed_plugins()[name].entry.module for name in runtime.plugins.names),
        ]
        self._code = [unit for package in packages for unit in _units(package)]
        self._consumers: dict[type, set[str]] = {}
        for kind, service in container.services.items():
            wired = (
                c for c in container.components if service in (*c.needs.values(), *c.call_needs.values())
            )
            written = (
                name for name, nodes in self._code if any(_takes(node, kind.__name__) for node in nodes)
            )
            self._consumers[kind] = {*map(_name, wired), *written}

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

    def trespassers(self, guarded: Mapping[type | str, Collection[str]]) -> Iterator[str]:
        for key, declared in guarded.items():
            if isinstance(key, str):
                label = key
                actual = {name for name, nodes in self._code if any(_matches(node, key) for node in nodes)}
            else:
                label, actual = key.__name__, self._consumers.get(key, set())
                if key not in self._consumers:
                    yield f"rule 4: {label} is guarded, but is no service"
            yield from (
                f"rule 3: {name} uses {label}, and is not declared" for name in sorted(actual - {*declared})
            )
            yield from (
                f"rule 4: {name} is declared for {label}, and does not use it"
                for name in sorted({*declared} - actual)
            )

    def _is_read(self, made: Any, method: str, parameter: str) -> bool:
        function = _parse(getattr(made, method) if isinstance(made, type) else made)
        loads = [n for n in ast.walk(function) if isinstance(n, ast.Name) and n.id == parameter]
        kept = [
            target.attr
            for node in ast.walk(function)
            for target, value in _assignments(node)
            if value in loads
        ]
        if len(loads) > len(kept):
            return True
        # Only kept on the object, so some code must read it from there.
        own = [node for base in getattr(made, "__mro__", ())[:-1] for node in _class_nodes(base)]
        everywhere = [node for _, nodes in self._code for node in nodes]
        return any(
            isinstance(node, ast.Attribute) and node.attr == attribute and isinstance(node.ctx, ast.Load)
            for attribute in kept
            for node in (
                own if attribute.startswith("_") else [*own, *(n for n in everywhere if not _of_self(n))]
            )
        )


def _made(component: Component) -> Any:
    return getattr(component.made_from, "function", component.kind)


def _name(component: Component) -> str:
    return f"{_made(component).__module__}.{_made(component).__qualname__}"


def _both(pair: Iterable[type]) -> str:
    return " and ".join(sorted(kind.__name__ for kind in pair))


def _units(package: str) -> Iterator[tuple[str, list[ast.AST]]]:
    """Each class of a package, and the rest of each module, with its nodes."""
    file = Path(sys.modules[package].__file__ or "")
    for path in sorted(file.parent.rglob("*.py")) if file.stem == "__init__" else [file]:
        parts = path.relative_to(file.parent).with_suffix("").parts if file.stem == "__init__" else ()
        module = ".".join((package, *parts)).removesuffix(".__init__")
        if not module.startswith("minimal_agent.testing"):
            for top in ast.parse(path.read_bytes()).body:
                yield f"{module}.{top.name}" if isinstance(top, ast.ClassDef) else module, list(ast.walk(top))


def _takes(node: ast.AST, service: str) -> bool:
    """Whether code gets a service outside the graph: by `service()` or `provide()`, or as a tool."""
    if (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr in ("service", "provide", "table", "of_table")
    ):
        return any(ast.unparse(argument) == service for argument in node.args)
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name in _INJECTED:
        annotations = (ast.unparse(each.annotation) for each in node.args.kwonlyargs if each.annotation)
        return any(re.search(rf"\b{service}\b", annotation) for annotation in annotations)
    return False


def _matches(node: ast.AST, pattern: str) -> bool:
    return isinstance(node, ast.Attribute) and bool(re.search(pattern, ast.unparse(node)))


def _of_self(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"


def _assignments(node: ast.AST) -> Iterator[tuple[ast.Attribute, ast.AST | None]]:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
            yield from (
                (t, v)
                for t, v in zip(target.elts, node.value.elts, strict=False)
                if isinstance(t, ast.Attribute)
            )
        elif isinstance(target, ast.Attribute):
            yield target, node.value


def _parse(function: Any) -> ast.AST:
    try:
        return ast.parse(textwrap.dedent(inspect.getsource(inspect.unwrap(function))))
    except OSError:  # a dataclass's constructor, which keeps each parameter under its own name
        names = list(inspect.signature(function).parameters)[1:]
        return ast.parse("\n".join(f"self.{name} = {name}" for name in names))


def _class_nodes(kind: type) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind)))))
    except (OSError, TypeError):  # built in
        return []
