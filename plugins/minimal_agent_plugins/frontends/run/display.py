"""The answer on stdout, and progress on stderr. The report is filled in on the way."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from minimal_agent import Message, Role
from minimal_agent.bus import CallCharged, CallFailed, CallResponded, Delta, Event, MessageAdded, ToolEnded
from minimal_agent.cli import echo, one_line
from minimal_agent.llm import Citation, ToolCall, Usage, add_usage
from minimal_agent_plugins._shared.event_text import (
    describe_inner_call,
    describe_retry,
    describe_use,
    output_lines,
)
from minimal_agent_plugins._shared.fencing import readable
from minimal_agent_plugins._shared.sources import sources_text
from minimal_agent_plugins._shared.tools.failures import FAILURES
from minimal_agent_plugins._shared.usage_text import describe_usage
from minimal_agent_plugins.compaction.api import Compacted

from .report import Denied, Report

LAST_LINES = 5


class Display:
    """A terminal gets text as it arrives. A pipe gets the last reply alone, since it cannot take text
    back.
    """

    def __init__(self, report: Report, earlier: Iterable[Message], *, show_answer: bool) -> None:
        """`earlier` is the transcript so far, whose last calls may yet be run."""
        self._report = report
        self._calls: dict[tuple[str | None, str], ToolCall] = {
            (None, call.id): call for message in earlier for call in message.tool_calls or ()
        }
        self._show_answer = show_answer
        self._to_terminal = show_answer and sys.stdout.isatty()
        self._live = self._to_terminal or sys.stderr.isatty()
        self._line_open = False

    def show(self, event: Event) -> None:
        if isinstance(event, CallResponded | CallFailed | CallCharged) and event.usage:
            self._report.usage = add_usage(self._report.usage, event.usage)
        if isinstance(event, CallFailed) and event.retry_in is not None:
            self._progress(describe_retry(event))
        elif isinstance(event, Delta) and event.chunk.void and self._line_open:
            self._progress("(That reply broke off, and does not count.)")
        elif isinstance(event, Delta) and event.chunk.text and self._live and not event.scope_id:
            echo(event.chunk.text, nl=False, err=not self._to_terminal, dim=not self._to_terminal)
            self._line_open = True
        elif isinstance(event, Compacted) and not event.scope_id:
            self._progress(str(event))
        elif isinstance(markdown := getattr(event, "markdown", None), str):
            self._end_line()
            echo(f"{one_line(getattr(event, 'title', ''))}\n{markdown}", err=True)
        elif inner := getattr(event, "inner_call", None):
            self._progress(f"    > {describe_inner_call(inner)}")
            for each in self._report.denied:
                if (each.agent_id, each.tool_call_id) == (event.scope_id, inner["tool_call_id"]):
                    each.reason = inner["text"].removeprefix("permission denied: ")
        elif isinstance(event, MessageAdded):
            self._message(event.message, event.scope_id)
        elif isinstance(event, ToolEnded) and event.status in ("denied", "permission_error"):
            call = self._calls.get((event.scope_id, event.tool_call_id))
            arguments = call.arguments if call else None
            self._report.denied.append(Denied(event.name, event.tool_call_id, event.scope_id, arguments))

    def answered(self, text: str) -> None:
        """For an answer that came with no event, since it was stored before a crash."""
        if text and not self._report.text:
            self._report.text = text
            if self._to_terminal:
                echo(text)

    def finish(self) -> None:
        self._end_line()
        if self._show_answer and not self._to_terminal and self._report.text:
            echo(self._report.text)
        if self._show_answer and (
            listed := sources_text(Citation(**each) for each in self._report.citations)
        ):
            # A typed answer is JSON for a script to read.
            echo(f"\n{listed}", err=self._report.output is not None)

    def summarize(self) -> None:
        """On stderr. An error is left to whoever catches it."""
        report, count = self._report, len(self._report.denied)
        for each in report.denied:
            call = _describe_call(each.tool, each.arguments)
            echo(f"Refused: {call}\n  {one_line(each.reason or '', 400)}".rstrip(), err=True, fg="yellow")
        if report.reason:
            echo(report.reason, err=True, fg="yellow")
        refused = f", {count} call{'s' * (count > 1)} refused" if count else ""
        spent = describe_usage(report.usage or Usage(cost_usd=0.0))
        echo(f"{report.status}{refused}, {spent}, session {report.session_id}", err=True, dim=True)

    def _message(self, message: Message, agent_id: str | None) -> None:
        indent = "    " if agent_id else ""
        if message.role is Role.TOOL:
            for each in self._report.denied:
                if (each.agent_id, each.tool_call_id) == (agent_id, message.tool_call_id):
                    each.reason = message.text.removeprefix("permission denied: ")
            answered = self._calls.get((agent_id, message.tool_call_id or ""))
            for line in _describe_result(answered.name if answered else "", readable(message.text)):
                self._progress(f"{indent}  {line}")
        elif message.role is Role.ASSISTANT:
            self._end_line()
            for use in message.provider_tool_uses or ():
                self._progress(f"{indent}> {describe_use(use)}")
            if not agent_id:
                self._report.provider_tool_uses += [
                    each.model_dump() for each in message.provider_tool_uses or ()
                ]
                for cited in message.citations or ():
                    if all(
                        (old["url"] or old["title"]) != (cited.url or cited.title)
                        for old in self._report.citations
                    ):
                        self._report.citations.append(cited.model_dump())
                self._report.text = "" if message.tool_calls else message.text
                if message.tool_calls and message.text and not self._live:
                    self._progress(message.text)
            for call in message.tool_calls or ():
                self._calls[agent_id, call.id] = call
                self._progress(f"{indent}> {_describe_call(call.name, call.arguments)}")

    def _progress(self, text: str) -> None:
        self._end_line()
        echo(text, err=True, dim=True)

    def _end_line(self) -> None:
        if self._line_open:
            echo(err=not self._to_terminal)
            self._line_open = False


def _describe_result(tool: str, result: str) -> list[str]:
    """Of a command its end, which matters most. Of any other result its start."""
    failed = result.startswith(FAILURES)
    if tool == "run_shell" and not failed:
        lines = output_lines(result)
        if len(lines) > LAST_LINES + 1:
            lines = [f"… {len(lines) - LAST_LINES:,} earlier lines", *lines[-LAST_LINES:]]
        return [one_line(line, 200) for line in lines]
    count = result.count("\n") + 1
    return [one_line(result, 400 if failed else 100) + (f" ({count} lines)" if count > 1 else "")]


def _describe_call(tool: str, arguments: dict[str, Any] | None) -> str:
    return one_line(tool if arguments is None else f"{tool} {json.dumps(arguments, ensure_ascii=False)}")
