"""What makes two requests the same, though they were made in other places and on other days."""

import hashlib
import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from attrs import field, frozen
from pydantic_core import to_jsonable_python

from minimal_agent.llm import Message, ModelRequest, Role
from minimal_agent_plugins._shared.scratch_names import is_scratch

from .varying import Varying

_DATE = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")
_SESSION = re.compile(r"\b\d{8}-\d{6}-[0-9a-f]{4,32}\b")
_PREAMBLE = re.compile(r"(Working directory: <eval:workspace>\n)Platform: \w*\nDate: [\d-]{10}")
# A fence's mark is a hash of the text inside, which is compared itself.
_FENCE = re.compile(r"(<<<(?:external|end) )[0-9a-f]{24}")
_SHELL_TOOLS = ("run_shell", "shell_job")
_SPAN = r"\d+(?:\.\d+)? ?(?:[mµn]?s|secs?|seconds)\b"
# In each of these, the group is the part that varies.
_TEST_TIMES = re.compile(
    rf"\b(?:passed|failed|skipped|deselected|xfailed|xpassed|errors?|warnings?|tests?|tests ran) in "
    rf"({_SPAN}(?: \(\d+:\d\d:\d\d\))?)"
)
_COMMAND_TIMES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"(?i)\b(?:(?:done|finished|completed|built|compiled|packages?|target\(s\)) in|took"
        rf"|elapsed(?: time)?:?|duration:?|time:) {{1,20}}({_SPAN})",
        r"\bduration_ms:? (\d+\.\d+)",
        r"^(?:real|user|sys)[ \t]+(\d+m[\d.,]+s|\d+\.\d+)$",
        rf"^(?:ok|FAIL) *\t\S+\t({_SPAN})",
        rf"^ *(?:--- (?:PASS|FAIL|SKIP):|[✓✔✕✖]) .{{1,300}} \(({_SPAN})\)$",
        # `ls -l`: the scratch files' owner, and when they were written.
        r"^[-dl][-rwxsStT]{9}\S? +\d+ (\S+ +\S+) +\d+ \w{3} [ \d]\d \d\d:\d\d ",
        r"^[-dl][-rwxsStT]{9}.{1,100}? (\w{3} [ \d]\d \d\d:\d\d) ",
    )
]


@frozen
class Fingerprint:
    """A request, with its dates apart from the rest."""

    key: str
    dates: list[str]
    values: dict[str, str] = field(eq=False)
    """What the marks of its ids and other varying values stand for."""
    parts: dict[str, str] = field(eq=False)
    """The text of each message, tool and option, by a name for a reader."""


class Sameness:
    """One attempt's view of its requests. What the case itself gives is always compared as it stands."""

    def __init__(
        self, workspace: Path, project: Path, given: str, varies: Sequence[re.Pattern[str]] = ()
    ) -> None:
        self.given = given
        self._varying = Varying(given, varies)
        # The sandbox's and a session's own temporary folders, wherever this machine keeps those.
        temp = re.escape(str(Path(tempfile.gettempdir()).resolve()))
        self._temp = re.compile(rf"(?:{temp}/)?minimal(?:_agent-scratch|-agent)-[a-z0-9_]{{8}}(?![\w-])")
        now = date.today()
        self.today = None if str(now) in given else str(now)
        """None if the case names this day, which then means that day and no other."""
        self._clocks = [
            re.compile(rf"{now}[T ](\d\d:\d\d:\d\d(?:[.,]\d+)?)"),
            re.compile(rf"({now:%a %b} +{now.day} \d\d:\d\d:\d\d(?: [AP]M)? \S+ {now.year})"),
        ]
        self._session_day = f"{datetime.now(UTC):%Y%m%d}"
        self._values = {"<eval:workspace>": str(workspace)}
        if is_scratch(workspace):
            self._values["<eval:scratch>"] = str(workspace.parent)
            self._values["<eval:scratch_name>"] = workspace.parent.name
        for name, path in (("project", project), ("python", Path(sys.prefix))):
            # A path as short as /app or /usr may well be meant as it stands.
            if len(path.parts) > 2 and str(path) not in given:
                self._values[f"<eval:{name}>"] = str(path)
        self._marks = {text: mark for mark, text in self._values.items()}
        self._marks[str(workspace.resolve())] = "<eval:workspace>"
        longest_first = sorted(self._marks, key=len, reverse=True)
        self._places = re.compile(f"(?:{'|'.join(map(re.escape, longest_first))})(?![\\w-])")

    def portable(self, value: Any) -> Any:
        """JSON with marks in place of this attempt's paths and session ids."""
        return map_text(value, self._portable)

    def local(self, value: Any) -> Any:
        """The reverse of `portable`."""
        return _filled(value, self._values)

    def portable_reply(self, reply: Any, asked: Fingerprint) -> Any:
        """`portable`, also with marks for the varying values of its request."""
        return map_text(self.portable(reply), lambda text: self._varying.in_reply(text, asked.values))

    def local_reply(self, reply: Any, asked: Fingerprint) -> Any:
        """The reverse of `portable_reply`."""
        return self.local(_filled(reply, asked.values))

    def fingerprint(self, model: str, request: ModelRequest) -> Fingerprint:
        """Of all that the model is asked."""
        calls: dict[str, tuple[int, str]] = {}
        values: dict[str, str] = {}
        messages = [self._message(each, calls, values) for each in request.messages]
        rest = [list(request.tools), dict(request.options), dict(request.extra), request.reasoning_field]
        rest = self.portable(to_jsonable_python(rest, fallback=repr))
        parts = {name: _DATE.sub("<eval:date>", text) for name, text in _parts(model, messages, calls, rest)}
        # The order of a schema's properties steers the answer, so only the options' is ignored.
        rest[1:3] = [sorted(each.items()) for each in rest[1:3]]
        text = json.dumps([model, messages, rest], ensure_ascii=False)
        return Fingerprint(digest(_DATE.sub("<eval:date>", text)), _DATE.findall(text), values, parts)

    def same_dates(self, now: Sequence[str], then: Sequence[str], recorded_on: str | None) -> bool:
        """Whether each date is as it was, or was the day of the run then and is so now."""
        return len(now) == len(then) and all(
            new == old or (new, old) == (self.today, recorded_on) for new, old in zip(now, then, strict=True)
        )

    def _portable(self, text: str) -> str:
        text = self._places.sub(lambda found: self._marks[found[0]], text)
        return _SESSION.sub(self._session, self._temp.sub(self._temp_folder, text))

    def _temp_folder(self, found: re.Match[str]) -> str:
        path = found[0]
        if path not in self._marks and path not in self.given:
            self._marks[path] = f"<eval:temp{sum('temp' in mark for mark in self._values) + 1}>"
            self._values[self._marks[path]] = path
        return self._marks.get(path, path)

    def _session(self, found: re.Match[str]) -> str:
        id = found[0]
        if id not in self._marks and id[:8] >= self._session_day and id not in self.given:
            self._marks[id] = f"<eval:session{sum('session' in mark for mark in self._values) + 1}>"
            self._values[self._marks[id]] = id
        return self._marks.get(id, id)

    def _message(self, message: Message, calls: dict[str, tuple[int, str]], values: dict[str, str]) -> Any:
        # Reasoning goes with the reply that it led to, and is signed, so it is kept as it was.
        data = message.model_dump(exclude_none=True, exclude={"opaque", "reasoning"})
        for call in data.get("tool_calls", ()):
            calls[call["id"]] = len(calls), call["name"]
            call["id"] = calls[call["id"]][0]
        timings = [_TEST_TIMES] if message.role in (Role.TOOL, Role.USER) else []
        if message.tool_call_id in calls:
            data["tool_call_id"], tool = calls[message.tool_call_id]
            if tool in _SHELL_TOOLS:
                timings += [*_COMMAND_TIMES, *self._clocks]

        def steady(text: str) -> str:
            text = _FENCE.sub(r"\1", _PREAMBLE.sub(r"\1", self._portable(text)))
            text = self._varying.mark(text, message.role is Role.TOOL, values)
            for pattern in timings:
                text = pattern.sub(self._without_timing, text)
            return text

        role = data.pop("role")
        return {"role": role, **map_text(data, steady)}

    def _without_timing(self, found: re.Match[str]) -> str:
        if found[0] in self.given:
            return found[0]
        text = found.string
        return f"{text[found.start() : found.start(1)]}<eval:varies>{text[found.end(1) : found.end()]}"


def _parts(
    model: str, messages: list[Any], calls: Mapping[str, tuple[int, str]], rest: list[Any]
) -> Iterator[tuple[str, str]]:
    tools, options, extra, reasoning_field = rest
    called = dict(calls.values())
    yield f"model {model.partition(' ')[2]}", ""
    for number, message in enumerate(messages, 1):
        tool = called.get(message.get("tool_call_id"))
        kind = f"result of {tool}" if tool else Role(message["role"]).value
        shown = [each for name, each in message.items() if each and name not in ("role", "tool_call_id")]
        yield f"message {number} ({kind})", "\n".join(map(_readable, shown))
    for tool in tools:
        yield f"tool {tool['name']}", f"{tool['description']}\n{_readable(tool['parameters'])}"
    for name, value in (options | extra | {"reasoning_field": reasoning_field}).items():
        if isinstance(value, int | float):
            yield f"option {name}={value}", ""
        elif value is not None:
            yield f"option {name}", _readable(value)


def _readable(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)


def _filled(value: Any, values: Mapping[str, str]) -> Any:
    return map_text(
        value, lambda text: re.sub(r"<eval:\w+>", lambda mark: values.get(mark[0], mark[0]), text)
    )


def without_timings(text: str, tool: str) -> str:
    """A tool's result, less what differs each time that the same thing is done."""

    def blank(found: re.Match[str]) -> str:
        return found.string[found.start() : found.start(1)] + found.string[found.end(1) : found.end()]

    for pattern in [_TEST_TIMES, *(_COMMAND_TIMES if tool in _SHELL_TOOLS else ())]:
        text = pattern.sub(blank, text)
    return _FENCE.sub(r"\1", _SESSION.sub("", text))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:20]


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """JSON with each of its strings changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): map_text(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [map_text(each, change) for each in value]
    return value
