"""An index of a package's source, for the gates. Each file is parsed once."""

import ast
import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from attrs import Factory, define

_LOOKUPS = {"service", "provide", "table", "of_table"}
_INJECTED_METHODS = {"invoke", "validate", "gather"}


@define
class Unit:
    """A class, or the rest of a module."""

    name: str
    asks_for: set[str] = Factory(set)
    """The names of the services that it looks up, or takes as a tool or a source."""
    attributes: dict[str, list[ast.Attribute]] = Factory(lambda: defaultdict(list))
    """Each mention of an attribute, by the attribute's name."""
    calls: dict[ast.AST, ast.Call] = Factory(dict)
    """By what is called."""

    def reads_of(self, name: str) -> list[ast.Attribute]:
        return [each for each in self.attributes.get(name, ()) if isinstance(each.ctx, ast.Load)]

    def may_use(self, member: object) -> bool:
        """Whether it could be using this method or property, whatever the object is called."""
        if isinstance(member, property):
            return bool(member.fget and self.reads_of(member.fget.__name__))
        assert inspect.isfunction(member)
        calls = [self.calls.get(each) for each in self.reads_of(member.__name__)]
        return any(call is None or _fits(call, inspect.signature(member)) for call in calls)


def units_of(package: str) -> Iterator[Unit]:
    """Those of an imported package or module."""
    file = Path(sys.modules[package].__file__ or "")
    if file.stem != "__init__":
        yield from _index(package, file.read_bytes())
        return
    for path in sorted(file.parent.rglob("*.py")):
        parts = path.relative_to(file.parent).with_suffix("").parts
        yield from _index(".".join((package, *parts)).removesuffix(".__init__"), path.read_bytes())


@cache
def _index(module: str, source: bytes) -> list[Unit]:
    tops = [(top, list(ast.walk(top))) for top in ast.parse(source).body]
    aliases = _Aliases([node for _, nodes in tops for node in nodes])
    units: dict[str, Unit] = {}
    for top, nodes in tops:
        name = f"{module}.{top.name}" if isinstance(top, ast.ClassDef) else module
        unit = units.setdefault(name, Unit(name))
        for node in nodes:
            if isinstance(node, ast.Attribute):
                unit.attributes[node.attr].append(node)
            elif isinstance(node, ast.Call):
                _note_call(unit, node, aliases)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                _note_parameters(unit, node, aliases)
    return list(units.values())


class _Aliases:
    """What a module's names may stand for, by `import ... as` and by assignment."""

    def __init__(self, nodes: list[ast.AST]) -> None:
        self._originals: dict[str, set[str]] = defaultdict(set)
        for node in nodes:
            if isinstance(node, ast.alias) and node.asname:
                self._originals[node.asname].add(node.name)
            elif isinstance(node, ast.Assign | ast.AnnAssign) and (original := _last_name(node.value)):
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self._originals[_last_name(target)].add(original)

    def names_of(self, node: ast.AST) -> set[str]:
        found: set[str] = set()
        new = {_last_name(node)} - {""}
        while new:
            found |= new
            new = {original for name in new for original in self._originals.get(name, ())} - found
        return found

    def names_within(self, node: ast.AST) -> set[str]:
        return {name for each in ast.walk(node) for name in self.names_of(each)}


def _last_name(node: ast.AST | None) -> str:
    """`Ledger`, of `Ledger`, `api.Ledger` and `"api.Ledger"`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Constant(value=str(text)):
            return text.rpartition(".")[2]
    return ""


def _note_call(unit: Unit, call: ast.Call, aliases: _Aliases) -> None:
    unit.calls[call.func] = call
    called = aliases.names_of(call.func)
    if called & _LOOKUPS:
        for argument in (*call.args, *call.keywords):
            unit.asks_for |= aliases.names_within(argument)
    elif "getattr" in called and len(call.args) > 1 and isinstance(call.args[1], ast.Constant):
        name = str(call.args[1].value)
        unit.attributes[name].append(ast.Attribute(call.args[0], name, ast.Load()))


def _note_parameters(unit: Unit, function: ast.FunctionDef | ast.AsyncFunctionDef, aliases: _Aliases) -> None:
    injected = function.args.kwonlyargs if function.name in _INJECTED_METHODS else []
    for parameter in (*function.args.args, *function.args.kwonlyargs):
        annotation = parameter.annotation
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            annotation = ast.parse(annotation.value, mode="eval").body
        names = aliases.names_within(annotation) if annotation else set()
        if parameter in injected or "Inject" in names:
            unit.asks_for |= names


def _fits(call: ast.Call, method: inspect.Signature) -> bool:
    """Whether the method could take these arguments. If not, the call is to another of the same name."""
    keywords = {each.arg: each for each in call.keywords if each.arg}
    if len(keywords) < len(call.keywords) or any(isinstance(each, ast.Starred) for each in call.args):
        return True
    # The object is the first argument, and is written out only if the method is called on its class.
    on_class = re.search(r"(^|\.)([A-Z]\w*|type\(.*\))\.\w+$", ast.unparse(call.func))
    try:
        method.bind(*([] if on_class else [call.func]), *call.args, **keywords)
    except TypeError:
        return False
    return True
