"""A case file's YAML, as values that know their line. A scalar is text until its key asks for more."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import yaml
from attrs import frozen

from minimal_agent import ConfigError
from minimal_agent.errors import suggestion

MAX_DEPTH = 40
MAX_VALUES = 500_000

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_CURLY_QUOTED = re.compile("[\u201c\u201e\u2018][^\u201c\u201d\u2018]*[\u201d\u201c\u2019]")
_CUT_BY_HASH = re.compile(r" +#[^\s#]")
_HINTS = {
    "mapping values are not allowed": "Check the indentation, and put text that has ': ' in quotes.",
    "unknown escape": "Put text that has a backslash in single quotes.",
    "'\\t'": "Use spaces, not tabs.",
    "'`'": "Remove the code fence, or put text that starts with a backtick in quotes.",
    "another document": "Remove this line, and keep all cases in one list.",
}


class Unquoted(str):
    """Text that was typed with no quotes, so that it may also mean a number, a truth value or null."""

    __slots__ = ()

    @property
    def typed(self) -> Any:
        """What JSON would take it for."""
        if number := _NUMBER.fullmatch(self):
            return float(self) if number[2] or number[3] else int(self)
        return _WORDS.get(self.lower(), str(self))

    @property
    def truth(self) -> bool | None:
        return _TRUTH.get(self.lower())


class LineError(ConfigError):
    """A fault that already says where it is."""


@frozen
class Item:
    """A scalar, a list of items or a dict of them."""

    value: Any
    key: str
    place: str
    """The file and line, as the start of a message."""

    @classmethod
    def of(cls, value: Any, key: str) -> "Item":
        """The same, from Python's values."""
        if isinstance(value, Mapping):
            value = {str(name): cls.of(each, str(name)) for name, each in value.items()}
        elif isinstance(value, list | tuple):
            value = [cls.of(each, key) for each in value]
        return cls(value, key, "")

    def error(self, message: str) -> LineError:
        return LineError(self.place + message)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this line to a `ConfigError` that has none."""
        try:
            yield
        except LineError:
            raise
        except ConfigError as error:
            raise self.error(str(error)) from None

    @property
    def is_missing(self) -> bool:
        return self.value is None or (isinstance(self.value, Unquoted) and not self.value)

    def text(self, *, may_be_empty: bool = False) -> str:
        if isinstance(self.value, list | dict):
            raise self.error(f"{self.key} must be text. If it starts with [ or {{, put it in quotes.")
        if self.is_missing or not (may_be_empty or str(self.value)):
            raise self.error(f"{self.key} has no value. Put text that has a # or a comma in quotes.")
        if not isinstance(self.value, str | int | float):
            raise self.error(f"{self.key} must be text, and is {self.value!r}.")
        return str(self.value)

    def each(self) -> "list[Item]":
        """A list's items, or else this one alone."""
        if self.value == []:
            raise self.error(f"{self.key} is an empty list.")
        return self.value if isinstance(self.value, list) else [self]

    def entries(self) -> "dict[str, Item]":
        if not isinstance(self.value, dict):
            raise self.error(f"{self.key} must hold KEY: VALUE pairs, with a space after each colon.")
        return self.value

    def fields(self, known: Collection[str]) -> "dict[str, Item]":
        """The entries, where the keys are ours. `Not-Called` is `not_called`."""
        found = {}
        for key, item in self.entries().items():
            name = re.sub(r"[-\s]", "_", key.strip().lower())
            if name not in known:
                hint = "Put text that has a comma in quotes." if item.is_missing else suggestion(name, known)
                raise item.error(f"{key!r} is not a key here. {hint}")
            if name in found:
                raise item.error(f"{name} is there twice.")
            found[name] = item
        return found

    def number(self) -> float:
        number = Unquoted(self.text()).typed
        if type(number) not in (int, float) or not 0 < number < math.inf:
            raise self.error(f"{self.key} must be a number above 0, with no unit, and is {self.text()!r}.")
        return float(number)

    def count(self) -> int:
        if not self.number().is_integer():
            raise self.error(f"{self.key} must be a whole number, and is {self.text()!r}.")
        return int(self.number())

    def data(self, *, typed: bool) -> Any:
        """Plain lists and dicts. Unless `typed`, what had no quotes stays `Unquoted`."""
        if isinstance(self.value, list):
            return [each.data(typed=typed) for each in self.value]
        if isinstance(self.value, dict):
            return {key: each.data(typed=typed) for key, each in self.value.items()}
        return self.value.typed if typed and isinstance(self.value, Unquoted) else self.value


def read_document(content: bytes, source: str) -> Item:
    """Raises `LineError`."""
    try:
        return _Reader(content, source).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        began = error.context_mark.line + 1 if error.context_mark else line
        context = f" ({error.context}, from line {began})" if began != line else ""
        hint = next((hint for sign, hint in _HINTS.items() if sign in str(error.problem)), "")
        if pasted := re.search(rb"(?m)(^[ -]*|:)\xc2\xa0", content):
            line = content.count(b"\n", 0, pasted.end()) + 1
            context, hint = "", "The line has a no-break space. Type an ordinary one."
        message = f"this is not valid YAML: {error.problem}{context}. {hint}".rstrip()
    except yaml.reader.ReaderError as error:
        if error.encoding == "unicode":  # the position is then in characters
            line = content.decode(errors="replace").count("\n", 0, error.position) + 1
            message = f"it has the control character U+{error.character:04X}. Remove it, and save as UTF-8."
        else:
            line = content.count(b"\n", 0, error.position) + 1
            message = "this is not UTF-8 text. Save the file as UTF-8."
    raise LineError(f"{source}, line {line}: {message}")


class _Reader(yaml.BaseLoader):
    """Refuses what YAML would read otherwise than it was probably meant."""

    def __init__(self, content: bytes, source: str) -> None:
        super().__init__(content)
        self._source = source
        self._depth = 0
        self._room = MAX_VALUES

    def document(self) -> Item:
        root = self.get_single_node()
        if root is None:
            raise LineError(f"{self._source}, line 1: the file is empty. It needs a list under cases.")
        return self._item(root, "The file", root, 0)

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, "YAML drops a ! at the start of a value. Put the value in quotes.")
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._error(event, f"this is nested past the limit of {MAX_DEPTH} levels.")
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def _place(self, node: Any) -> str:
        return f"{self._source}, line {node.start_mark.line + 1}: "

    def _error(self, node: Any, message: str) -> LineError:
        return LineError(self._place(node) + message)

    def _item(self, node: Any, key: str, at: Any, depth: int) -> Item:
        self._room -= 1
        if self._room < 0 or depth > MAX_DEPTH:
            raise self._error(at, f"aliases expand past {MAX_VALUES:,} values or {MAX_DEPTH} levels.")
        value: Any
        if isinstance(node, yaml.SequenceNode):
            value = [self._item(each, key, each, depth + 1) for each in node.value]
        elif isinstance(node, yaml.MappingNode):
            value = self._mapping(node, depth)
        else:
            value = self._scalar(node)
        return Item(value, key, self._place(at))

    def _scalar(self, node: Any) -> str:
        if node.style:
            return str(node.value)
        if _CUT_BY_HASH.match(node.end_mark.buffer, node.end_mark.pointer):
            raise self._error(
                node, "YAML drops the # and what follows. Put the text in quotes, or a space after the #."
            )
        if _CURLY_QUOTED.fullmatch(node.value):
            raise self._error(node, 'these curly quotes would be part of the text. Use straight ones: "...".')
        return Unquoted(node.value.strip())  # YAML itself keeps a no-break space

    def _mapping(self, node: Any, depth: int) -> dict[str, Item]:
        own: dict[str, Item] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "put a value that starts with {{ or [ in quotes.")
            if key.value in own:
                raise self._error(key, f"{key.value} is there twice. To give several values, write a list.")
            own[key.value] = self._item(value, key.value, key, depth + 1)
        for merged in own.pop("<<").each() if "<<" in own else ():
            own = merged.entries() | own
        return own
