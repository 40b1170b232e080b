"""A new case's checks, from what its run achieved."""

import json
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from minimal_agent_plugins.rewind.api import RewindError

from ..evals.varying import Varying
from .comparison import Call
from .turn import Turn

SHORT_ANSWER = 40
MAX_FILES = 10
MAX_LINE = 200
MAX_CALLS = 10
_VARYING = re.compile(r"<eval:value\d+>")
# An id, an address or a choice. Prose and paths may differ in a run that is just as right.
_EXACT = re.compile(r"[\w#@+-][\w#@+.:-]{0,59}")
# One command of a list, with its pipes. Quotes and `2>&1` do not end it.
_COMMAND = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|>&|&>|\|(?!\|)|[^;&|\n])+""", re.DOTALL)
_PAGER = re.compile(r"(?: 2>&1)? ?\| ?(?:tail|head|cat)\b[-+\w ]*$")
_CHECKER = re.compile(r"(?:py|unit|doc|c|vi|next)?tests?|(?:type)?checks?|verify|tox|nox|jest|mocha|r?spec")
_LINTER = re.compile(r"mypy|pyright|tsc|(?:es|py)?lint|ruff|flake8|clippy|vet|build|diff|cmp")
_RUNNER = re.compile(
    r"python[\d.]*|node|deno|bun|ruby|perl|php|(?:ba)?sh|make|just|npm|npx|pnpm|yarn|cargo|go|uv|poetry"
    r"|mvn|gradle|dotnet|bundle|timeout|env"
)
_EDITS = re.compile(
    r"^(?:mv|cp|rm|patch|git (?:apply|restore|revert))\b|^(?:sed|perl) .*-\w*i\b|\btee\b| --(?:fix|write)\b"
    r"|^(?:cat|echo|printf)\b[^|]*(?<!2)>(?!&| ?/dev/null)"
)


def starter_checks(
    turn: Turn, scrub: Callable[[str], str], varies: Sequence[re.Pattern[str]]
) -> tuple[dict[str, Any], list[str]]:
    """The checks, and notes on what they cannot tell. It blocks."""
    checks: dict[str, Any] = {}
    notes = []
    if command := passing_command(turn.record.calls):
        checks["command"] = scrub(command)
    # The next snapshot may have failed.
    with suppress(OSError, RewindError):
        if files := _file_checks(turn, scrub, lines=1 if command else 3):
            checks["files"] = files
    if not command and (checks or any(each.edits for each in turn.record.calls)):
        notes.append("No test passed after its last edit, so nothing checks that it works. Add a `command`.")
    varying = Varying(turn.task.text, varies)
    for call in turn.record.calls:
        varying.mark(call.result or "", True, {})

    def steady(text: str) -> list[str]:
        """The parts of a text around the values that tools make anew on each run."""
        return _VARYING.split(varying.mark(text, False, {}))

    parts = steady(scrub(turn.record.answer).strip())
    answer = "[any value]".join(parts)
    if len("".join(parts)) <= SHORT_ANSWER and "\n" not in answer:
        if len(parts) > 1:
            parts = [each.strip(" .,:;!") for each in parts if re.search(r"\w", each)]
        if texts := [each.rstrip(".!") or each for each in parts if each]:
            checks["contains"] = texts if len(texts) > 1 else texts[0]
    else:
        checks["judge"] = f"The answer agrees in substance with this earlier one:\n{answer}"
    if tools := _call_checks(turn, lambda text: steady(text) == [text] and scrub(text) == text):
        checks["called"] = tools
    return checks or {"judge": "The answer does what the task asks."}, notes


def _call_checks(turn: Turn, is_steady: Callable[[str], bool]) -> list[Any]:
    """A call with effects has its exact arguments. What commands and edits do has checks of its own."""
    history = turn.session.history
    once = {data["id"] for _, data in history.records("tool") if data.get("repeatable", True) is not True}
    asked = (call for each in history.lines if each for call in each.tool_calls or ())
    with_effects = {call.name for call in asked if call.id in once} - {"run_shell"}
    checks: list[Any] = []
    for call in turn.record.calls:
        exact: dict[str, Any] = {}
        if call.name in with_effects and not call.edits and len(checks) < MAX_CALLS:
            exact = {
                name: value
                for name, value in call.arguments.items()
                if isinstance(value, str | int | float)
                and _EXACT.fullmatch(str(value))
                and is_steady(str(value))
            }
        check = {call.name: exact} if exact else call.name
        if not call.error and check not in checks:
            checks.append(check)
    return checks


def passing_command(calls: Sequence[Call]) -> str | None:
    """The last test that passed after the last edit. Failing that a linter, or else a program."""
    ranks: dict[str, int] = {}
    folder = "."
    for call in calls:
        if call.edits:
            ranks.clear()
        if call.name != "run_shell" or call.error or call.result is None:
            continue
        text = str(call.arguments.get("command", ""))
        setup = [] if folder == "." else [f"cd {shlex.quote(folder)}"]
        can_repeat = not any(map(call.arguments.get, ("background", "network", "outside")))
        for part in (each.strip() for each in _COMMAND.findall(text)):
            if _EDITS.search(part):
                ranks.clear()
            elif part.startswith(("cd ", "export ", "source ", ". ")):
                setup.append(part)
            elif can_repeat and "<<" not in text and (rank := _rank(part, bool(call.arguments.get("write")))):
                # A pager would hide the exit status.
                command = " && ".join([*setup, _PAGER.sub("", part)])
                ranks.pop(command, None)
                if not call.ending:
                    ranks[command] = rank
        if moved := re.search(r"^\[now in (.*)\]\Z", call.result, re.MULTILINE):
            folder = "." if moved[1] == "the workspace" else moved[1]
    return max(reversed(ranks), key=ranks.__getitem__, default=None)


def _rank(command: str, writes: bool) -> int:
    """How well it tells that the work is right. 0 is not at all."""
    words = [each for each in command.split() if not re.match(r"\w+=", each)]
    if not words or {"install", "add", "pip"}.intersection(words):
        return 0
    program = words[0].rpartition("/")[2]
    runs_code = bool(_RUNNER.fullmatch(program)) or "/" in words[0]
    names = re.findall(r"[a-z0-9]+", " ".join(words)) if runs_code else [program]
    if any(map(_CHECKER.fullmatch, names)):
        return 3
    if any(map(_LINTER.fullmatch, names)):
        return 2
    return int(runs_code and not writes and "--version" not in words)


def _file_checks(turn: Turn, scrub: Callable[[str], str], lines: int) -> dict[str, Any]:
    if not turn.files:
        return {}
    changes = turn.changes()
    said = json.dumps([each.arguments for each in turn.record.calls], ensure_ascii=False)
    own = [path for path in changes.files if path in changes.certain or path in said]
    paths = sorted(own, key=lambda path: path not in said)
    paths = [path for path in paths if "__pycache__" not in path][:MAX_FILES]
    checks: dict[str, Any] = {}
    for path, (before, after) in turn.files.contents(paths).items():
        old, new = _lines(before), _lines(after)
        added, removed = (
            [
                line
                for line in these
                if line.encode() not in other
                and scrub(line) == line
                and (path in changes.certain or json.dumps(line, ensure_ascii=False)[1:-1] in said)
            ][:lines]
            for these, other in ((_longest(new - old), before), (_longest(old - new), after))
        )
        if changes.files[path].action == "deleted":
            checks[path] = False
        elif added or removed:
            checks[path] = {"contains": added} if added else {"not_contains": removed}
        elif changes.files[path].action == "added":
            checks[path] = True
    return checks


def _lines(data: bytes) -> set[str]:
    text = "" if b"\0" in data else data.decode("utf-8-sig", "replace")
    lines = (each.strip() for each in text.splitlines())
    return {each for each in lines if 0 < len(each) <= MAX_LINE and "\ufffd" not in each}


def _longest(lines: set[str]) -> list[str]:
    return sorted(lines, key=lambda line: (-len(line), line))[:50]
