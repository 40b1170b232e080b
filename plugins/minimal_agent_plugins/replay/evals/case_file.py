"""From a case file to a `Suite`."""

import copy
import pkgutil
import re
import shlex
import sys
from functools import partial
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from pydantic import PydanticSchemaGenerationError, TypeAdapter, ValidationError

from minimal_agent import ConfigError, Message
from minimal_agent.config import is_trusted
from minimal_agent_plugins._shared.answer_schema import type_from_schema
from minimal_agent_plugins._shared.text import shortened

from .cases import Case, Made, Suite, VariantSpec, inside_path, patterns
from .document import Item, Unquoted, read_document
from .expect import read_checks

MAX_BYTES = 4 << 20

_SUITE_KEYS = (
    "cases",
    "defaults",
    "variants",
    "name",
    "description",
    "judge",
    "repeats",
    "jobs",
    "max_cost",
    "varies",
)
_SHARED_KEYS = (
    "expect",
    "files",
    "folder",
    "git",
    "history",
    "services",
    "output",
    "repeats",
    "timeout",
    "max_turns",
)
_CASE_KEYS = ("name", "description", "task", "turns", *_SHARED_KEYS)
_VARIANT_KEYS = ("name", "model", "backend", "prompt", "plugins", "agent")


def read_suite(path: Path, trust: bool) -> Suite:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is over the limit of 4 MiB. Split it, or move its files to a folder.")
    reader = _CaseFile(path, trust or is_trusted(path.absolute(), content))
    return reader.suite(read_document(content, str(path)))


class _CaseFile:
    def __init__(self, path: Path, trusted: bool) -> None:
        self._path = path
        self._folder = path.absolute().parent.resolve()
        self._trusted = trusted

    def suite(self, root: Item) -> Suite:
        top = {"cases": root} if isinstance(root.value, list) else root.fields(_SUITE_KEYS)
        if "cases" not in top or not isinstance(top["cases"].value, list):
            raise top.get("cases", root).error("the file needs a list under cases, each starting with '- '.")
        defaults = top["defaults"].fields(_SHARED_KEYS) if "defaults" in top else {}
        if "repeats" in top:
            defaults.setdefault("repeats", top["repeats"])
        cases: dict[str, Case] = {}
        for item in top["cases"].each():
            with item.blamed():
                case = self._case(item, defaults)
            if cases.setdefault(case.name, case) is not case:
                raise item.error(f"an earlier case is also named {case.name!r}. Give this one its own name.")
        varies: list[re.Pattern[str]] = []
        for item in top["varies"].each() if "varies" in top else ():
            text = item.text()
            with item.blamed():
                varies += patterns(text)
        return Suite(
            tuple(cases.values()),
            variants=self._variants(top["variants"]) if "variants" in top else (),
            name=top["name"].text() if "name" in top else self._path.stem,
            path=self._path.absolute(),
            judge=top["judge"].text() if "judge" in top else None,
            jobs=top["jobs"].count() if "jobs" in top else None,
            max_cost=top["max_cost"].number() if "max_cost" in top else None,
            varies=varies,
        )

    def _case(self, item: Item, defaults: dict[str, Item]) -> Case:
        own = item.fields(_CASE_KEYS)
        if ("task" in own) == ("turns" in own):
            raise item.error("a case needs either a task or turns.")
        turns = [each.text() for each in own["turns"].each()] if "turns" in own else [own["task"].text()]
        checks: list[Any] = []
        files: dict[str, str | bytes] = {}
        services: dict[type, object] = {}
        folder = None
        for layer in (defaults, own):
            if "expect" in layer:
                checks += read_checks(layer["expect"], self._imported)
            if "services" in layer:
                services |= self._services(layer["services"])
            if "folder" in layer:
                folder = self._source_folder(layer["folder"])
            if "files" in layer and isinstance(layer["files"].value, str):
                if "folder" in layer:
                    raise layer["files"].error("files names a folder, and so does folder. Keep one.")
                folder = self._source_folder(layer["files"])
            elif "files" in layer:
                files |= _inline_files(layer["files"])
        given = defaults | own
        return Case(
            own["name"].text() if "name" in own else shortened(turns[0], 60),
            turns if "turns" in own else turns[0],
            checks,
            files=files,
            folder=folder,
            git="git" in given and _truth(given["git"]),
            services=services,
            history=self._history(given["history"]) if "history" in given else (),
            output=self._output(given["output"]) if "output" in given else None,
            repeats=given["repeats"].count() if "repeats" in given else None,
            timeout=given["timeout"].number() if "timeout" in given else None,
            max_turns=given["max_turns"].count() if "max_turns" in given else None,
        )

    def _variants(self, item: Item) -> tuple[VariantSpec, ...]:
        listed = item.value.items() if isinstance(item.value, dict) else [("", each) for each in item.each()]
        variants: dict[str, VariantSpec] = {}
        for key, each in listed:
            if isinstance(each.value, dict):
                fields = each.fields(_VARIANT_KEYS)
            else:
                fields = {} if each.is_missing else {"model": each}
            plugins = self._plugins(fields.pop("plugins")) if "plugins" in fields else None
            texts = {name: value.text() for name, value in fields.items()}
            name = texts.pop("name", None) or key or texts.get("model") or texts.get("agent")
            if not name or name in variants:
                raise each.error("this variant needs a name of its own.")
            make = None
            if ":" in texts.get("agent", ""):
                make = self._imported(fields["agent"])
                del texts["agent"]
            variants[name] = VariantSpec(name, plugins=plugins, make=make, **texts)
        return tuple(variants.values())

    def _plugins(self, item: Item) -> tuple[str, ...]:
        self._require_trust(item, "chooses plugins")
        return () if item.value == [] else tuple(each.text() for each in item.each())

    def _require_trust(self, item: Item, act: str) -> None:
        if not self._trusted:
            command = f"minimal-agent trust {shlex.quote(str(self._path))}"
            raise item.error(f"this {act}, which needs your trust. Read the file, then run: {command}")

    def _source(self, item: Item) -> Path:
        path = (self._folder / item.text().replace("\\", "/")).resolve()
        if not path.is_relative_to(self._folder):
            self._require_trust(item, "reads from outside the case file's folder")
        return path

    def _source_folder(self, item: Item) -> Path:
        folder = self._source(item)
        if not folder.is_dir():
            raise item.error(f"there is no folder {folder}. Paths start at the case file's folder.")
        return folder

    def _history(self, item: Item) -> list[Message]:
        messages = TypeAdapter(list[Message])
        try:
            if isinstance(item.value, str):
                return messages.validate_json(self._source(item).read_text("utf-8-sig"))
            return _validated(messages, item)  # type: ignore[no-any-return]
        except (OSError, UnicodeError) as error:
            raise item.error(f"cannot read the history: {error}.") from None
        except ValidationError as error:
            raise item.error(f"the history is not a list of messages: {_first_problem(error)}.") from None

    def _output(self, item: Item) -> Any:
        if isinstance(item.value, str):
            return self._imported(item)
        try:
            return type_from_schema(item.data(typed=True))
        except ValueError as error:
            raise item.error(f"output takes a schema, but {error}. A value goes under expect.") from None

    def _services(self, item: Item) -> dict[type, object]:
        services: dict[type, object] = {}
        for name, value in item.entries().items():
            kind = self._imported(Item(name, "a service's type", value.place))
            if not isinstance(kind, type):
                raise value.error(f"{name} is not a class.")
            if isinstance(value.value, dict):
                services[kind] = _built(kind, value)
            else:
                make = kind if value.is_missing else self._imported(value)
                if not callable(make):
                    raise value.error(f"{value.text()} is not a function that makes the service.")
                services[kind] = Made(make)
        return services

    def _imported(self, item: Item) -> Any:
        module, _, name = item.text().partition(":")
        if not name:
            raise item.error(f"write {item.key} as MODULE:NAME, not as {item.text()!r}.")
        self._require_trust(item, "imports code")
        module = module.removeprefix("./").removesuffix(".py").replace("/", ".")
        beside = self._folder / f"{module}.py"
        loaded = sys.modules.get(module)
        if loaded and beside.exists() and Path(getattr(loaded, "__file__", "")).resolve() != beside.resolve():
            raise item.error(f"another module named {module} is already in use. Rename {beside}.")
        # They stay on the path, since the code may import more when it is called.
        for folder in (str(Path.cwd()), str(self._folder)):
            if folder not in sys.path:
                sys.path.insert(0, folder)
        invalidate_caches()
        try:
            return pkgutil.resolve_name(f"{module}:{name}")
        except (Exception, SystemExit) as error:
            raise item.error(f"cannot import {item.text()}: {type(error).__name__}: {error}") from error


def _truth(item: Item) -> bool:
    truth = Unquoted(item.text()).truth
    if truth is None:
        raise item.error(f"{item.key} must be true or false, and is {item.text()!r}.")
    return truth


def _inline_files(item: Item) -> dict[str, str | bytes]:
    files: dict[str, str | bytes] = {}
    for name, content in item.entries().items():
        with content.blamed():
            path = inside_path(name)
        if path in files:
            raise content.error(f"{path} is there twice.")
        files[path] = content.text(may_be_empty=True)
    return files


def _built(kind: type, fields: Item) -> Made:
    try:
        return Made(partial(copy.deepcopy, _validated(TypeAdapter(kind), fields)))
    except PydanticSchemaGenerationError:  # an ordinary class
        return Made(lambda: kind(**fields.data(typed=True)))
    except ValidationError as error:
        raise fields.error(f"this is not a {kind.__name__}: {_first_problem(error)}.") from None


def _validated(adapter: TypeAdapter[Any], item: Item) -> Any:
    """What had no quotes is a number or null where the type allows that, and text where it does not."""
    data = item.data(typed=True)
    try:
        return adapter.validate_python(data)
    except ValidationError as error:
        for problem in error.errors():
            if problem["type"] == "string_type":
                _restore_text(data, item, problem["loc"])
    return adapter.validate_python(data)


def _restore_text(data: Any, item: Item, location: tuple[int | str, ...]) -> None:
    for step in location:
        if not isinstance(data, dict | list) or step not in (
            data if isinstance(data, dict) else range(len(data))
        ):
            return
        item = item.value[step]
        if isinstance(item.value, str) and item.value:
            data[step] = str(item.value)  # type: ignore[index]
            return
        data = data[step]  # type: ignore[index]


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
