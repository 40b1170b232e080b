"""How a run ended, for `--json`. `--help` imports this module."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import click

from minimal_agent.cli import echo_json
from minimal_agent.errors import MinimalAgentError, describe_error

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
    reason: str | None = None
    """Why it stopped short, where that is no error."""
    error: str | None = None
    denied: list[Denied] = field(default_factory=list)
    usage: "Usage | None" = None

    def failed(self, error: Exception) -> None:
        self.status, self.reason = "error", None
        if isinstance(error, click.ClickException):
            self.error = error.format_message()
        else:
            self.error = str(error) if isinstance(error, MinimalAgentError) else describe_error(error)

    def print_json(self) -> None:
        from minimal_agent.llm import Usage

        usage = self.usage or Usage(cost_usd=0.0)
        spent = {"usage": usage.model_dump(exclude={"cost_usd"}), "cost_usd": usage.cost_usd}
        echo_json(asdict(self) | spent)
        if context := click.get_current_context(silent=True):
            context.meta[_PRINTED] = True


class ReportingCommand(click.Command):
    """With `--json`, it prints a run's object even if it fails before the run starts."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _failure_reported(ctx, "--json" in takewhile(lambda arg: arg != "--", args)):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _failure_reported(ctx, ctx.params["as_json"]):
            return super().invoke(ctx)


@contextmanager
def _failure_reported(ctx: click.Context, as_json: bool) -> Iterator[None]:
    try:
        yield
    except click.exceptions.Exit:  # as after --help
        raise
    except (Exception, KeyboardInterrupt) as error:
        if as_json and not ctx.meta.get(_PRINTED):
            report = Report(session_id=ctx.params.get("session_id"), status="cancelled")
            if isinstance(error, Exception):
                report.failed(error)
            report.print_json()
        raise
