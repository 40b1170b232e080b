"""What a pipeline is, and all that can be checked from its text alone."""

import re
from collections.abc import Iterator
from typing import Any

from attrs import field, frozen

from minimal_agent import ConfigError
from minimal_agent.errors import suggestion
from minimal_agent_plugins._shared.templates.api import names_in

from .reading import read_yaml
from .values import as_template, check_schema, entries, schema_problem

Step = dict[str, Any]
"""Its keys as written, with `kind`, `key` (its place in the file) and `retries` added."""

MAX_RETRIES = 10
_KINDS: dict[str, dict[str, type]] = {
    "transform": {"transform": object},
    "tool": {"tool": str, "args": dict, "json": bool},
    "agent": {"agent": str, "schema": dict, "tools": list, "max_turns": int, "model": str, "as": str},
    "call": {"call": str, "input": object},
    "match": {"match": object, "cases": dict, "default": list},
    "fold": {"fold": object, "initial": object, "steps": list},
    "for_each": {"for_each": object, "steps": list},
    "parallel": {"parallel": dict},
}
_TYPES = {str: "text", dict: "a mapping", list: "a list", int: "a whole number", bool: "true or false"}
_ADDS = {"for_each": {"item", "index"}, "fold": {"item", "index", "total"}}
_RESERVED = {"input", "result", *_ADDS["fold"]}


@frozen
class Pipeline:
    name: str
    text: str = field(repr=False)
    source: str
    """What errors call it."""
    description: str
    input: dict[str, Any]
    """A JSON Schema."""
    steps: list[Step]

    def every(self, kind: str) -> Iterator[Step]:
        return (step for step in _within(self.steps) if step["kind"] == kind)

    def accept(self, given: Any) -> Any:
        """The input with its defaults. Raises `ConfigError` if it does not fit."""
        given = {} if given is None else given
        if isinstance(given, dict):
            fields = self.input.get("properties", {}).items()
            given = {k: v["default"] for k, v in fields if isinstance(v, dict) and "default" in v} | given
        if problem := schema_problem(self.input, given):
            raise ConfigError(f"The input does not fit the pipeline {self.name}: {problem}.")
        return given


def parse_pipeline(text: str, name: str, source: str | None = None) -> Pipeline:
    """Raises `ConfigError`, naming the key. What it calls is checked with the whole set."""
    source = source or f"{name}.yaml"
    try:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,49}", name):
            raise ConfigError("a pipeline's name is up to 50 lower-case letters, digits, - and _.")
        keys: dict[str, type] = {"name": str, "description": str, "input": dict, "steps": list}
        top = _fields(_mapping(read_yaml(text), "the file"), keys, "")
        if top.get("name", name).lower() != name:
            raise ConfigError(f"name: it must be {name!r}, or be left out.")
        check_schema(schema := top.get("input", {}), "input")
        steps = _steps(top.get("steps"), "steps", {"input", "result"})
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from None
    return Pipeline(name, text, source, top.get("description", "").strip(), schema, steps)


def _within(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        named = step.get("cases") or step.get("parallel") or {}
        for body in (step.get("steps", []), step.get("default", []), *named.values()):
            yield from _within(body)


def _mapping(value: Any, key: str) -> dict[str, Any]:
    """A blank value is one left out."""
    if not isinstance(value, dict):
        raise ConfigError(f"{key} must be a mapping of keys to values.")
    if len({name.lower() for name in value}) < len(value):
        raise ConfigError(f"{key} has a key twice, in different letter case.")
    return {name.lower(): each for name, each in value.items() if each is not None}


def _fields(given: dict[str, Any], allowed: dict[str, type], prefix: str) -> dict[str, Any]:
    for name, value in given.items():
        if name not in allowed:
            raise ConfigError(f"{prefix}{name}: unknown key. {suggestion(name, allowed)}")
        if allowed[name] not in (object, type(value)):
            raise ConfigError(f"{prefix}{name} must be {_TYPES[allowed[name]]}.")
    return given


def _steps(given: Any, key: str, known: set[str]) -> list[Step]:
    if not given or not isinstance(given, list):
        raise ConfigError(f"{key} must be a list of at least one step.")
    steps, known = [], set(known)
    for number, each in enumerate(given, 1):
        steps.append(step := _step(each, f"{key}.{number}", known))
        known.add(step.get("name", "result"))
    return steps


def _step(given: Any, key: str, known: set[str]) -> Step:
    step = _mapping(given, key)
    kinds = [kind for kind in _KINDS if kind in step]
    if len(kinds) != 1:
        raise ConfigError(f"{key} must have exactly one of: {', '.join(_KINDS)}.")
    kind = kinds[0]
    _fields(step, _KINDS[kind] | {"name": str, "on_error": str}, f"{key}.")
    if (name := step.get("name")) is not None and (not name.isidentifier() or name in _RESERVED):
        raise ConfigError(f"{key}.name must be one word, and none of: {', '.join(sorted(_RESERVED))}.")
    step["on_error"] = step.get("on_error", "abort").lower().strip()
    policy = re.fullmatch(r"abort|continue|retry +([0-9]{1,2})", step["on_error"])
    if not policy or (retries := int(policy[1] or 0)) > MAX_RETRIES:
        raise ConfigError(f"{key}.on_error must be abort, continue or retry N, with N up to {MAX_RETRIES}.")
    if kind in ("transform", "match", *_ADDS):
        step[kind] = as_template(step[kind])
    for part in step.keys() & {"transform", "match", *_ADDS, "agent", "args", "input", "initial"}:
        _check_templates(step[part], f"{key}.{part}", known)
    if kind == "agent":
        _check_agent(step, key)
    elif kind == "call":
        step[kind] = step[kind].lower()
    elif kind in _ADDS:
        step["steps"] = _steps(step.get("steps"), f"{key}.steps", known | _ADDS[kind])
    elif kind in ("match", "parallel"):
        part = "cases" if kind == "match" else kind
        if not step.get(part):
            raise ConfigError(f"{key}.{part} must map at least one name to its steps.")
        step[part] = {name: _steps(body, f"{key}.{part}.{name}", known) for name, body in step[part].items()}
        if "default" in step:
            step["default"] = _steps(step["default"], f"{key}.default", known)
    return step | {"kind": kind, "key": key, "retries": retries}


def _check_agent(step: Step, key: str) -> None:
    check_schema(step.get("schema", {}), f"{key}.schema")
    if not 1 <= step.get("max_turns", 1) <= 100:
        raise ConfigError(f"{key}.max_turns must be from 1 to 100.")
    if not all(isinstance(name, str) for name in step.get("tools", ())):
        raise ConfigError(f"{key}.tools must be a list of names.")
    if "as" in step and step.keys() & {"tools", "model"}:
        raise ConfigError(f"{key}.as: that agent has its own tools and model, so leave those keys out.")


def _check_templates(value: Any, key: str, known: set[str]) -> None:
    for where, text in entries(value, key):
        try:
            unknown = sorted(names_in(text) - known) if isinstance(text, str) else []
        except ConfigError as error:
            raise ConfigError(f"{where}: {error}") from None
        if unknown:
            hint = suggestion(unknown[0], sorted(known))
            raise ConfigError(f"{where}: no earlier step is named {unknown[0]!r}. {hint}")
