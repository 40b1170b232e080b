"""Each agent as a tool."""

import asyncio
import secrets
from typing import Any, NamedTuple

import anyio
from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from minimal_agent import Agent, ConfigError, MinimalAgentError
from minimal_agent.config import AgentSettings
from minimal_agent.errors import describe_error, log_error, scrub_credentials, suggestion
from minimal_agent.session import Question
from minimal_agent_plugins._shared.text import sendable
from minimal_agent_plugins.server.live.api import Host

from .call import Call, answer, can_elicit, form

# A client that drops a question sends nothing to say so.
ANSWER_SECONDS = 3600


class Task(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    task: str = Field(min_length=1, description="What to do, with all that the agent needs to know.")
    session_id: str | None = Field(
        default=None, description="From an earlier result, to go on with that session."
    )


class Outcome(BaseModel):
    session_id: str
    status: str
    text: str
    reason: str | None = Field(default=None, description="Why it stopped, unless it completed.")
    cost_usd: float | None = None


class WaitingCall(NamedTuple):
    """A call that waits for the client to come back with answers."""

    call: Call
    questions: list[Question]
    expiry: asyncio.Task[None]


class AgentTools:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._working: set[str] = set()
        self._waiting: dict[str, WaitingCall] = {}
        """By request state."""
        self._requests: dict[str, Call | None] = {}
        """Those that are being served, by id. None is one whose task is still being posted."""

    async def list_tools(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=sendable(_description(name, agent)),
                    input_schema=Task.model_json_schema(),
                    output_schema=Outcome.model_json_schema(),
                )
                for name, agent in self._host.agents.items()
            ]
        )

    async def call_tool(
        self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if (name := params.name) not in self._host.agents:
            raise MCPError(
                types.INVALID_PARAMS, f"There is no tool {name!r}. {suggestion(name, self._host.agents)}"
            )
        elicits = self._host.interactive = can_elicit(ctx.session)
        request = str(ctx.request_id)
        self._requests[request] = None
        try:
            # Shielded, so that a turn that has been posted is always there to cancel.
            with anyio.CancelScope(shield=True):
                call = await (self._resume(params) if params.request_state else self._start(name, params))
                if request in self._requests:
                    self._requests[request] = call
                else:
                    await call.cancel()
        except MinimalAgentError as error:
            self._requests.pop(request, None)
            return _failure(str(error))
        except MCPError:
            raise
        except Exception as error:
            self._requests.pop(request, None)
            log_error("A call could not start.", error)
            return _failure(describe_error(error))
        try:
            hand_back = elicits and ctx.protocol_version in MODERN_PROTOCOL_VERSIONS
            questions = await call.follow(ctx.session, hand_back=hand_back)
        except Exception:
            await self._cancel(request)
            raise
        finally:
            self._working.discard(call.live.session_id)
        self._requests.pop(request, None)
        return self._wait_for_answers(call, questions) if questions else await _result(call)

    async def cancel(self, _: object, params: types.CancelledNotificationParams) -> None:
        """The client's cancel. The SDK also stops requests as the server ends, but that only suspends."""
        await self._cancel(str(params.request_id))

    async def _cancel(self, request: str) -> None:
        if call := self._requests.pop(request, None):
            with anyio.CancelScope(shield=True):
                await call.cancel()

    async def drop(self, session_id: str) -> None:
        """Cancel the call that waits for answers in a session."""
        for state, (call, *_) in list(self._waiting.items()):
            if session_id == call.live.session_id and (waiting := self._waiting.pop(state, None)):
                if waiting.expiry is not asyncio.current_task():
                    waiting.expiry.cancel()
                await call.cancel()

    async def _start(self, name: str, params: types.CallToolRequestParams) -> Call:
        try:
            args = Task.model_validate(params.arguments or {})
        except ValidationError as error:
            problems = "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
            raise ConfigError(f"Bad arguments. {problems}.") from None
        if args.session_id:
            owner, _ = await self._host.locate(args.session_id)
            if owner != name:
                raise ConfigError(f"Session {args.session_id} is the agent {owner!r}'s. Call that tool.")
            await self.drop(args.session_id)
            live = await self._host.open(args.session_id, resume=False)
            await live.refresh()  # what another process spent in it is not this call's
        else:
            live = await self._host.create(name)
        if live.session_id in self._working:
            raise ConfigError(f"Session {live.session_id} is at work on another task. Wait, or cancel that.")
        self._working.add(live.session_id)
        cursor, spent = live.cursor, live.session.usage
        try:
            await live.post(args.task)
        except BaseException:
            self._working.discard(live.session_id)
            raise
        return Call(live, cursor, spent)

    async def _resume(self, params: types.CallToolRequestParams) -> Call:
        if params.request_state not in self._waiting:
            raise ConfigError("That question is no longer open. Give the task again.")
        call, questions, expiry = self._waiting.pop(params.request_state)
        expiry.cancel()
        self._working.add(call.live.session_id)
        for question in questions:
            await answer(call.live, question, (params.input_responses or {}).get(question.id))
        return call

    def _wait_for_answers(self, call: Call, questions: list[Question]) -> types.InputRequiredResult:
        async def expire() -> None:
            await asyncio.sleep(ANSWER_SECONDS)
            await self.drop(call.live.session_id)

        state = secrets.token_urlsafe()
        self._waiting[state] = WaitingCall(call, questions, asyncio.create_task(expire()))
        return types.InputRequiredResult(
            input_requests={each.id: types.ElicitRequest(params=form(each)) for each in questions},
            request_state=state,
        )


def _failure(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=sendable(text))], is_error=True)


def _description(name: str, agent: Agent) -> str:
    about = agent.runtime.config.table("", AgentSettings).description or ""
    return f"Give a task to the agent {name!r}, which works in {agent.workspace_root}. {about}".strip()


async def _result(call: Call) -> types.CallToolResult:
    outcome = Outcome(session_id=call.live.session_id, status="cancelled", text="")
    try:
        if last := await call.result:
            outcome.status, outcome.reason, outcome.text = last.status, last.reason, last.text
    except Exception as error:
        outcome.status, outcome.reason = "error", scrub_credentials(str(error))
    outcome.cost_usd = call.cost_usd
    outcome.text, outcome.reason = sendable(outcome.text), outcome.reason and sendable(outcome.reason)
    # Many clients show their model the text alone.
    texts = [outcome.text, outcome.reason, f"session_id: {outcome.session_id}"]
    return types.CallToolResult(
        content=[types.TextContent(text=text) for text in texts if text],
        structured_content=outcome.model_dump(),
        is_error=outcome.status != "completed",
    )
