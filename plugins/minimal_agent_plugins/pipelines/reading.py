"""From YAML to JSON values, within limits."""

import re
from typing import Any

import yaml

from minimal_agent import ConfigError

MAX_CHARACTERS = 256_000
MAX_DEPTH = 40

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")


def read_yaml(text: str) -> Any:
    """Only what JSON would take for a number or a truth value is one, so `no` and `12:30` are text."""
    if len(text) > MAX_CHARACTERS:
        raise ConfigError(f"it is over the limit of {MAX_CHARACTERS:,} characters.")
    try:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):  # first, since composing recurses
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            _check_depth(depth)
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"line {line} is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"it is not valid YAML: {str(error).splitlines()[0]}.") from None
    return _Expansion().value(root, 0) if root else None


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ConfigError(f"it is nested past the limit of {MAX_DEPTH} levels.")


class _Expansion:
    def __init__(self) -> None:
        self._room = MAX_CHARACTERS

    def value(self, node: yaml.Node, depth: int) -> Any:
        _check_depth(depth)
        self._take(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(each, depth + 1) for each in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        text = node.value
        if not isinstance(node, yaml.ScalarNode) or node.style:
            return text
        if number := _NUMBER.fullmatch(text):
            return float(text) if number[2] else int(text)
        return _WORDS.get(text.lower(), text)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f'line {line}: put a value that starts with {{{{ in quotes: "{{{{ x }}}}".')
            if key.value in own:
                raise ConfigError(f"line {line}: the key {key.value!r} is there twice.")
            self._take(key)
            own[key.value] = self.value(value, depth + 1)
        return own.pop("<<") | own if isinstance(own.get("<<"), dict) else own

    def _take(self, node: yaml.Node) -> None:
        self._room -= 1 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        if self._room < 0:
            raise ConfigError(f"its aliases expand past the limit of {MAX_CHARACTERS:,} characters.")
