"""Checks on what a user says, and on what the agent answers."""

import json
from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

from minimal_agent import Message, Middleware, MinimalAgentError, NextModel, SessionView
from minimal_agent.llm import ModelRequest, StreamChunk

_checking: ContextVar[tuple[type, ...]] = ContextVar("minimal_agent_checking", default=())
"""The guardrails whose checks this task is inside. An agent that one asks may have it too, as a plugin."""


class Blocked(MinimalAgentError):
    """Raise it in a `Guardrail` to stop the run. `ask` raises it in turn."""


class Guardrail(Middleware):
    """Middleware that checks text. Override either check, as a plain or an async method.

    Its parameters after the text get services, or the session, by their types.
    """

    protective = True

    def check_input(self, text: str, *_: Any, **services: Any) -> Any:
        """Gets new input before the model does. If this raises `Blocked`, it leaves the conversation."""

    def check_output(self, text: str, *_: Any, **services: Any) -> Any:
        """Gets each reply before anyone sees it, a typed output as JSON, and a `Finish`'s value as text."""

    async def wrap_model(self, request: ModelRequest, call_next: NextModel) -> AsyncIterator[StreamChunk]:
        """Run the checks. Replies still stream if there is no `check_output`."""
        if self._has("check_input") and (messages := call_next.new_input(self)):
            await self._check_messages(messages, call_next.session)
        if not self._has("check_output"):
            async for chunk in call_next(request):
                yield chunk
            return
        reply = await call_next(request)
        outputs = [call.arguments for call in reply.tool_calls or () if call.name == call_next.output_tool]
        texts = [reply.text, reply.refusal, *(json.dumps(each, ensure_ascii=False) for each in outputs)]
        for text in filter(None, texts):
            await self._check("check_output", text)
        yield reply.as_chunk()

    async def before_finish(self, text: str) -> None:
        """A tool's value is the run's answer, so it is checked as one."""
        await self._check("check_output", text)

    def _has(self, check: str) -> bool:
        return getattr(type(self), check) is not getattr(Guardrail, check)

    async def _check(self, check: str, text: str) -> None:
        if type(self) in _checking.get():
            return
        token = _checking.set((*_checking.get(), type(self)))
        try:
            returned = await self.with_services(getattr(self, check), text)
        finally:
            _checking.reset(token)
        if returned is not None:
            # Otherwise `return False` would let everything through.
            raise TypeError(f"{type(self).__name__}.{check} must raise Blocked, or return nothing.")

    async def _check_messages(self, messages: list[Message], session: SessionView) -> None:
        try:
            await self._check("check_input", "\n\n".join(each.text for each in messages))
        except Exception as error:
            # After a model's failure or at a cap it stays, and is checked again.
            if isinstance(error, Blocked) or not isinstance(error, MinimalAgentError):
                session.history.withdraw(messages[0])
            raise
