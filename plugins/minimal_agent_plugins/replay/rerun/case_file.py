"""Adding a case to the text of a case file, so that its comments and layout stay."""

import json
import re
from textwrap import indent
from typing import Any

import yaml

from minimal_agent import ConfigError

from ..evals.cases import patterns


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def cases_in(text: str, name: str) -> list[Any]:
    """`name` is the file's, for an error."""
    try:
        data = yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{name}, line {mark.line + 1}" if mark else name
        raise ConfigError(f"{where}: {getattr(error, 'problem', error)}. Nothing was added.") from None
    if not isinstance(data, dict) or not isinstance(data.get("cases") or [], list):
        raise ConfigError(f"{name} is no case file, which has a list under `cases:`. Nothing was added.")
    return data.get("cases") or []


def varies_in(text: str) -> tuple[re.Pattern[str], ...]:
    """Of a text that `cases_in` accepts."""
    given = (yaml.safe_load(text) or {}).get("varies") or []
    return patterns([str(each) for each in (given if isinstance(given, list) else [given])])


def with_case(text: str, case: dict[str, Any], name: str) -> str:
    """The text with one more case, after the others."""
    before = cases_in(text, name)
    for is_plain in (True, False):  # some texts survive only in JSON's quotes
        changed = _insert(text, case, is_plain)
        try:
            if yaml.safe_load(changed) == (yaml.safe_load(text) or {}) | {"cases": [*before, case]}:
                return changed
        except yaml.YAMLError:
            continue
    raise ConfigError(f"No case can be added to {name} as it is laid out. Name another file.")


def _insert(text: str, case: dict[str, Any], is_plain: bool) -> str:
    root = yaml.compose(text, yaml.SafeLoader)
    pairs = root.value if isinstance(root, yaml.MappingNode) else ()
    cases = next((value for key, value in pairs if key.value == "cases"), None)
    one_line = json.dumps(case, ensure_ascii=not is_plain)
    is_list = isinstance(cases, yaml.SequenceNode)
    if cases and is_list and cases.flow_style:
        at = cases.value[-1].end_mark.index if cases.value else cases.end_mark.index - 1
        return text[:at] + (", " if cases.value else "") + one_line + text[at:]
    item = f"- {one_line}\n"
    if is_plain:
        item = yaml.dump([case], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    if cases is None:
        at, item = len(text), "cases:\n" + indent(item, "  ")
    elif is_list:
        at, item = _end_of_list(text, cases.end_mark.index), indent(item, " " * cases.start_mark.column)
    else:  # `cases:` with nothing after it
        line_end = text.find("\n", cases.end_mark.index)
        at, item = line_end + 1 or len(text), indent(item, "  ")
    if at and text[at - 1] != "\n":
        item = "\n" + item
    return text[:at] + (item.replace("\n", "\r\n") if "\r\n" in text else item) + text[at:]


def _end_of_list(text: str, next_key: int) -> int:
    """Before the blank lines and the comments that belong to what follows."""
    lines = text[:next_key].splitlines(keepends=True)
    while lines[-1].startswith("#") or not lines[-1].strip():
        lines.pop()
    return sum(map(len, lines))
