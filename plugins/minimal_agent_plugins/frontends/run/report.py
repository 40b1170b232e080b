"""How a run ended, for `--json` and `--events`. `--help` imports this module."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import click

from minimal_agent.cli import echo_json
from minimal_agent_plugins._shared.errors import error_text

if TYPE_CHECKING:
    from minimal_agent.llm import Usage

_PRINTED = "minimal_agent.run.reported"


@dataclass
class Denied:
    """A call that a guard, a rule or a person refused, or that nobody was there to allow."""

    tool: str
    tool_call_id: str
    agent_id: str | None
    """The sub-agent or pipeline that made it."""
    arguments: dict[str, Any] | None = None
    reason: str | None = None


@dataclass
class Report:
    """Its fields are the keys of `--json`."""

    session_id: str | None = None
    status: str = "error"
    text: str = ""
    model: str | None = None
    """The one that gave the last reply, which may be a fallback."""
    backend: str | None = None
    output: Any = None
    """The answer, if it was checked against a schema."""
    reason: str | None = None
    """Why it stopped short, where that is no error."""
    error: str | None = None
    denied: list[Denied] = field(default_factory=list)
    tools_left_out: list[dict[str, Any]] = field(default_factory=list)
    citations: list[dict[str, Any]] = field(default_factory=list)
    provider_tool_uses: list[dict[str, Any]] = field(default_factory=list)
    usage: "Usage | None" = None

    def failed(self, error: Exception) -> None:
        self.status, self.reason = "error", None
        self.error = error.format_message() if isinstance(error, click.ClickException) else error_text(error)

    def print_json(self, *, as_event: bool = False) -> None:
        from minimal_agent.llm import Usage

        kind = {"type": "result"} if as_event else {}
        echo_json(kind | asdict(self) | spent(self.usage or Usage(cost_usd=0.0)))
        if context := click.get_current_context(silent=True):
            context.meta[_PRINTED] = True


def spent(usage: "Usage") -> dict[str, Any]:
    return {"usage": usage.model_dump(exclude={"cost_usd"}), "cost_usd": usage.cost_usd}


class ReportingCommand(click.Command):
    """With `--json` or `--events`, it prints a run's object even if it fails before the run starts."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = set(takewhile(lambda arg: arg != "--", args))
        with _failure_reported(ctx, "--json" in flags, "--events" in flags):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _failure_reported(ctx, ctx.params["as_json"], ctx.params.get("as_events", False)), _stoppable():
            return super().invoke(ctx)


class _Terminated(KeyboardInterrupt):
    """SIGTERM came before the run began, as while it waited for piped input."""


@contextmanager
def _stoppable() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _failure_reported(ctx: click.Context, as_json: bool, as_events: bool) -> Iterator[None]:
    try:
        yield
    except click.exceptions.Exit:  # as after --help
        raise
    except (Exception, KeyboardInterrupt) as error:
        if (as_json or as_events) and not ctx.meta.get(_PRINTED):
            status = "interrupted" if isinstance(error, _Terminated) else "cancelled"
            report = Report(session_id=ctx.params.get("session_id"), status=status)
            if isinstance(error, Exception):
                report.failed(error)
            report.print_json(as_event=as_events)
        raise
