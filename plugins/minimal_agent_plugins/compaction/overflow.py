"""Compacting a request that the provider found too big, and sending it again."""

from collections.abc import AsyncIterator, Iterable
from itertools import takewhile

from attrs import define

from minimal_agent import AssembleAgain, Message, Middleware, NextModel, Role
from minimal_agent.llm import (
    AudioPart,
    BadRequestError,
    ContentPart,
    ContextOverflowError,
    FilePart,
    ModelRequest,
    StreamChunk,
    TextPart,
    Usage,
)
from minimal_agent_plugins._shared.log import log

from .compactor import ASSUMED_WINDOW, Compactor
from .gauge import stated_window

MAX_OVERFLOWS = 8
SMALLEST_GUESS = 1000


@define(eq=False)
class CompactOnOverflow(Middleware):
    """Lies inside `recovery`, since a summary loses less than its remedies for an overflow."""

    passes_through = True
    _compactor: Compactor

    async def wrap_model(self, request: ModelRequest, call_next: NextModel) -> AsyncIterator[StreamChunk]:
        try:
            async for chunk in call_next(request):
                if chunk.usage:
                    self._refuse_if_cut(chunk.usage)
                yield chunk
        except ContextOverflowError as error:
            self._compactor.overflows += 1
            may_help = self._compactor.overflows <= MAX_OVERFLOWS and not self._is_due_to_a_document(error)
            if may_help and _count_as_too_big(self._compactor, error):
                raise AssembleAgain from error
            raise

    def _refuse_if_cut(self, usage: Usage) -> None:
        """Ollama drops the start of a prompt that does not fit, and answers. Only its count shows that."""
        gauge, size, read = self._compactor.gauge, self._compactor.size or 0, usage.prompt_tokens
        if not gauge.model.startswith("ollama:") or gauge.is_declared or usage.estimated:
            return
        if read >= SMALLEST_GUESS and gauge.is_too_few(read, size) and not _attachments(self._compactor.sent):
            problem = (
                f"Ollama read only {read} of about {gauge.tokens(size)} tokens, so its reply is dropped and "
                f"the maximum prompt length is {read} for this session. Raise OLLAMA_CONTEXT_LENGTH, "
                "and set llm.context_window to the same."
            )
            log.warning(problem)
            raise ContextOverflowError(problem)

    def _is_due_to_a_document(self, error: ContextOverflowError) -> bool:
        """A document's size is not estimated. If the rest is small, it is the document that does not fit."""
        compactor, gauge = self._compactor, self._compactor.gauge
        unanswered = takewhile(lambda message: message.role is not Role.ASSISTANT, reversed(compactor.sent))
        new_document = any(isinstance(part, FilePart | AudioPart) for part in _attachments(unanswered))
        window = stated_window(str(error)) or gauge.window or ASSUMED_WINDOW
        return new_document and gauge.tokens(compactor.size or 0) < window / 2


@define(eq=False)
class CompactOnByteLimit(Middleware):
    """Lies outside `recovery`: a limit in bytes counts as a smaller window only if nothing else helps."""

    passes_through = True
    _compactor: Compactor

    async def wrap_model(self, request: ModelRequest, call_next: NextModel) -> AsyncIterator[StreamChunk]:
        try:
            async for chunk in call_next(request):
                yield chunk
        except BadRequestError as error:
            text_is_too_big = error.status == 413 and not _attachments(self._compactor.sent)
            if text_is_too_big and _count_as_too_big(self._compactor, error):
                raise AssembleAgain from error
            raise


def _count_as_too_big(compactor: Compactor, error: BadRequestError) -> bool:
    """Make the request that failed count as too big, so that the next assembly compacts it."""
    gauge, size, fixed = compactor.gauge, compactor.size, compactor.fixed
    if not size:
        return False
    if stated := stated_window(str(error)):
        if stated < (gauge.window or stated + 1):
            gauge.note(learned=stated)
        if gauge.tokens(size) > stated:
            return True
    # If little but the prompt and tools was sent, no compaction helps, and a guess would only do harm.
    if fixed > size * 0.7 or gauge.tokens(size) < SMALLEST_GUESS:
        return False
    if stated and size > stated:
        compactor.averages[gauge.model] = rate = round(size / stated * 0.95, 3)
        gauge.note(bytes_per_token=rate)
    else:
        gauge.note(learned=gauge.tokens(size) * 3 // 4)
    return True


def _attachments(messages: Iterable[Message]) -> list[ContentPart]:
    parts = (part for each in messages if isinstance(each.content, list) for part in each.content)
    return [part for part in parts if not isinstance(part, TextPart)]
