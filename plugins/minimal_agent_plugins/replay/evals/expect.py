"""From a case's `expect` to its checks."""

from collections.abc import Callable, Iterator
from typing import Any, cast, get_args

import regex

from .builtin_checks import COMMAND_SECONDS, Called, Command, File, Judge, Output, Text, TextKind, TextRule
from .cases import inside_path
from .checks import Check, Function
from .document import Item, Unquoted

_NEGATABLE = (*get_args(TextKind), "called")
_TEXT_KEYS = (*get_args(TextKind), *(f"not_{kind}" for kind in get_args(TextKind)), "not")
_KEYS = (*_TEXT_KEYS, "output", "called", "not_called", "files", "command", "judge", "function")


def checks_from_python(expect: Any) -> tuple[Check, ...]:
    return tuple(read_checks(Item.of(expect, "expect"), lambda item: item.value))


def read_checks(expect: Item, imported: Callable[[Item], Any]) -> Iterator[Check]:
    """`imported` gives the object that an item names."""
    if expect.is_missing:
        return
    for key, negated, item in _pairs(expect, _KEYS):
        match key:
            case "output":
                if item.value == {} or (item.is_missing and item.value is not None):
                    raise item.error("output has no value to compare with.")
                yield Output(item.data(typed=False))
            case "called":
                yield from _calls(item, negated)
            case "files":
                yield from _files(item)
            case "command":
                for each in item.each():
                    script, timeout = _with_option(each, "run", "timeout")
                    yield Command(script, timeout.number() if timeout else COMMAND_SECONDS)
            case "judge":
                for each in item.each():
                    criterion, model = _with_option(each, "criterion", "model")
                    yield Judge(criterion, model.text() if model else None)
            case "function":
                for each in item.each():
                    function = imported(each)
                    if not callable(function):
                        raise each.error(f"{each.text()} is not a function.")
                    yield Function(function)
            case _:
                yield from map(Text, _rules(key, negated, item))


def _pairs(checks: Item, known: tuple[str, ...]) -> Iterator[tuple[str, bool, Item]]:
    """Each check's key without its `not`, whether it had one, and its value."""
    for group in checks.each():
        if isinstance(group.value, str):
            raise group.error(f"say which check this is, as in {{contains: {group.value}}}.")
        for key, item in group.fields(known).items():
            if key != "not":
                yield key.removeprefix("not_"), key.startswith("not_"), item
                continue
            for each in item.each():
                inner = each.fields({*_NEGATABLE} & {*known}) if isinstance(each.value, dict) else {}
                for name, value in (inner or {"contains": each}).items():
                    yield name, True, value


def _rules(kind: str, negated: bool, item: Item) -> Iterator[TextRule]:
    if kind == "equals" and not negated:
        yield TextRule("equals", item.text(may_be_empty=True))
        return
    for each in item.each():
        text = each.text(may_be_empty=kind == "equals")
        if kind == "regex":
            if each is not item and isinstance(each.value, Unquoted) and each.place == item.place:
                raise each.error("YAML reads [...] as a list. Put each pattern in single quotes.")
            if "\b" in text:
                raise each.error("in double quotes, \\b is a backspace. Put the pattern in single quotes.")
            try:
                regex.compile(text)
            except regex.error as error:
                raise each.error(f"this is not a regular expression: {error}.") from None
        yield TextRule(cast(TextKind, kind), text, negated)


def _calls(item: Item, negated: bool) -> Iterator[Called]:
    for each in item.each():
        named = each.value if isinstance(each.value, dict) and each.value else {each.text(): None}
        for tool, arguments in named.items():
            if regex.search(r"[\s,(]", tool):
                raise each.error(
                    f"{tool!r} is not a tool's name. Write [a, b], or {{a: {{ARGUMENT: VALUE}}}}."
                )
            if arguments is None or arguments.is_missing:
                yield Called(tool, {}, negated)
            elif isinstance(arguments.value, dict):
                yield Called(tool, arguments.data(typed=False), negated)
            else:
                raise arguments.error("give a tool's arguments as {TOOL: {ARGUMENT: VALUE}}.")


def _files(item: Item) -> Iterator[File]:
    for each in item.each():
        is_mapping = isinstance(each.value, dict) and each.value
        for name, wanted in (each.value if is_mapping else {each.text(): Item(True, "", each.place)}).items():
            with wanted.blamed():
                path = inside_path(name)
            exists = wanted.value.typed if isinstance(wanted.value, Unquoted) else wanted.value
            if isinstance(exists, bool):
                yield File(path, exists)
            elif isinstance(wanted.value, dict | list) and wanted.value:
                for key, negated, value in _pairs(wanted, _TEXT_KEYS):
                    yield from (File(path, rule) for rule in _rules(key, negated, value))
            else:
                yield File(path, TextRule("equals", wanted.text(may_be_empty=True)))


def _with_option(item: Item, main: str, option: str) -> tuple[str, Item | None]:
    """From `TEXT`, or from `{main: TEXT, option: VALUE}`."""
    if not isinstance(item.value, dict):
        return item.text(), None
    fields = item.fields((main, option))
    if main not in fields:
        raise item.error(f"{item.key} needs {main}.")
    return fields[main].text(), fields.get(option)
