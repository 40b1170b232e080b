"""The model's own rules."""

import json

from pydantic import Field

from minimal_agent import ConfigError, Inject, tool
from minimal_agent.plugins import off_loop
from minimal_agent.session import Question, Questions
from minimal_agent.tools import AnyTool, BaseTool, ToolContext, ToolError

from .config import NAME, OwnRule, RuleConfig
from .reactor import Reactor
from .rules import RuleBook
from .state import SessionRules

MAX_RULES = 50


class AddHookInput(OwnRule):
    """Add a rule to this session: on an event, do one of push, exec and pipeline.

    Events include turn_start, turn_end, before_tool, after_tool and file_changed. match picks by the
    event's fields, and when is a Jinja condition on them. push is a Jinja template for a message to you,
    which starts a turn if wake. exec is an argv that gets the event as JSON on stdin, and the person must
    agree to it. With capture, it may print {"push": text} or {"deny": reason}.
    """

    name: str = Field(pattern=NAME, max_length=64)


class AddHook(BaseTool[AddHookInput, str]):
    name = "add_hook"
    input_schema = AddHookInput

    async def invoke(
        self,
        args: AddHookInput,
        ctx: ToolContext,
        *,
        book: RuleBook,
        reactor: Reactor,
        own: SessionRules,
        questions: Questions,
    ) -> str:
        if ctx.session.agent_id:
            raise ToolError("A sub-agent cannot add rules.")
        if len(own.rules) >= MAX_RULES:
            raise ToolError(f"The session has {MAX_RULES} rules of its own. Remove one first.")
        if any(rule.name == args.name.lower() for rule in reactor.rules()):
            raise ToolError(f"There is a rule {args.name!r} already.")
        written = args.model_dump(exclude_defaults=True)
        try:
            kind = await off_loop(book.check, RuleConfig(**written))
        except ConfigError as error:
            raise ToolError(str(error)) from None
        if args.exec:
            text = f"Let this session run a program on each {kind.name}?\n{json.dumps(written)}"
            question = Question(text, ("yes", "no"), "consent", tool_call_id=ctx.tool_call_id)
            if (answer := await questions.ask(question)).text != "yes":
                raise ToolError(f"An exec rule needs consent: {answer.reason or 'the user refused'}.")
        own.record(rule=written | {"on": kind.name}, fields=kind.fields, origin=ctx.session.origin)
        return f"Added the rule {args.name}."


@tool
async def remove_hook(name: str, *, own: Inject[SessionRules]) -> str:
    """Remove a rule that you added."""
    if name.lower() not in own.rules:
        raise ToolError(f"You added no rule {name!r}. Yours are: {', '.join(own.rules) or 'none'}.")
    own.record(remove=name.lower())
    return f"Removed the rule {name}."


TOOLS: tuple[AnyTool, ...] = (AddHook(), remove_hook)
