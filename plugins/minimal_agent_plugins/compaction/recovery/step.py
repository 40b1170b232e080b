"""Sending a rejected request again with changes, and keeping only those that the provider accepts."""

from collections import Counter
from collections.abc import AsyncIterator

from attrs import define

from minimal_agent import AssembleAgain, Message, Middleware, NextModel, Role, SessionView
from minimal_agent.agent import RunOutcome, TurnStep
from minimal_agent.bus import Event
from minimal_agent.llm import BadRequestError, LimitReached, ModelRequest, Models, StreamChunk, Usage
from minimal_agent.session import Blobs, Inbox
from minimal_agent_plugins._shared.log import log

from .changes import Change
from .items import items_of
from .projection import Mender

MAX_FEEDBACKS = 3
"""How often in a row the model is told that the provider rejected its reply."""

_AT_CAP = ["cap"]
_TOLD = {
    "shrink": "{} image(s) converted or made smaller",
    "damaged": "{} damaged image(s) left out",
    "rejected": "{} attachment(s) or text(s) left out",
    "crowded": "{} attachment(s) or text(s) left out to make room",
    "clip": "{} long text(s) cut to their two ends",
    "clean": "{} blank text(s), or text(s) with a NUL, rewritten",
    "reasoning": "the reasoning of {} earlier message(s) left out",
}


@define
class HistoryMended(Event):
    type = "history.mended"
    text: str


class Recover(TurnStep, Middleware):
    passes_through = True

    def __init__(
        self, mender: Mender, session: SessionView, models: Models, blobs: Blobs, inbox: Inbox
    ) -> None:
        self._mender, self._changes, self._session = mender, mender.changes, session
        self._models, self._blobs, self._inbox = models, blobs, inbox
        self._feedbacks = 0
        self._model = ""
        self._own_line: int | None = None
        self._request: list[Message] = []
        self._end_search()

    def _end_search(self) -> None:
        self._causes: list[str] | None = None
        """What the latest rejection points to. None while there is none."""
        self._attempts: AsyncIterator[list[Change]] | None = None
        self._settled: list[Change] = []
        """The changes that got past an earlier, different rejection of this request."""
        self._tried: list[set[Change]] = []

    def _record(self, op: str, **data: object) -> None:
        self._changes.record(op=op, model=self._model, **data)

    async def before_run(self) -> None:
        self._feedbacks = 0
        transcript = self._session.transcript
        self._own_line = len(transcript) - 1 if transcript and transcript[-1].role is Role.USER else None
        self._use_model()

    async def after_handoff(self) -> None:
        self._use_model()

    def _use_model(self) -> None:
        llm = self._models.current
        self._model = f"{llm.backend}:{llm.model}"
        self._end_search()
        # A trial is left over only after a crash.
        if self._changes.trial or self._changes.model not in (None, self._model):
            self._record("start")

    async def wrap_model(self, request: ModelRequest, call_next: NextModel) -> AsyncIterator[StreamChunk]:
        self._request = self._mender.given  # before a side call replaces it
        try:
            async for chunk in call_next(request):
                yield chunk
        except BadRequestError as error:
            from .remedies import suspects

            if self._tell(error.feedback) if error.feedback else await self._try_changes(suspects(error)):
                raise AssembleAgain from error
            raise
        except LimitReached as limit:
            # A long message that a cap refused would otherwise have every later one refused too.
            if limit.key.startswith("budget.") and await self._try_changes(_AT_CAP):
                raise AssembleAgain from limit
            raise

    def _tell(self, feedback: str) -> bool:
        """The fault is in the reply, so the history stays as it is."""
        self._feedbacks += 1
        if self._feedbacks > MAX_FEEDBACKS:
            return False
        self._inbox.note(
            f"The provider rejected your last reply, and no tool ran. It said: {feedback!r}. Try again."
        )
        self._inbox.stage_notes()
        return True

    async def _try_changes(self, causes: list[str]) -> bool:
        from .remedies import Remedies

        if self._attempts is None or (causes and causes != self._causes):
            self._causes, self._settled = causes, self._changes.trial
            transcript, changed = self._session.transcript, self._changes.by_place
            # A smaller copy can still be left out.
            done = {place for place, change in changed.items() if change.action not in ("shrink", "clean")}
            items = [i for i in items_of(self._request, transcript) if (i.line, i.slot) not in done]
            # An error that names nothing in the history is blamed on it only when it comes again.
            anything = self._changes.stuck and causes not in (["overflow"], _AT_CAP)
            remedies = Remedies(items, transcript, self._own_line, self._blobs)
            self._attempts = remedies.attempts(causes, anything=anything)
        async for attempt in self._attempts:
            by_place = {(each.line, each.slot): each for each in (*self._settled, *attempt)}
            trial = [each for each in by_place.values() if each not in self._changes.kept]
            # Why an attachment is left out changes only its note.
            effect = {
                each._replace(action="rejected") if each.action == "crowded" else each for each in trial
            }
            if trial and effect not in self._tried:
                self._tried.append(effect)
                self._record("try", changes=[list(each) for each in trial])
                return True
        if self._changes.trial:
            self._record("try")  # none helped, so other middleware starts from the request as it was
        return False

    async def after_call(self, usage: Usage | None) -> None:
        self._feedbacks = 0
        if self._causes is None and not self._changes.stuck:
            return
        counts = Counter(each.action for each in self._changes.trial)
        who = "A cap refused" if self._causes == _AT_CAP else "The provider rejected"
        self._record("accepted")
        self._end_search()
        if counts:
            what = ", ".join(_TOLD[action].format(count) for action, count in counts.items())
            text = f"{who} the conversation. It goes on with {what}. The transcript is whole."
            log.warning("%s", text)
            self._session.events.emit(HistoryMended(text))

    async def after_run(self, outcome: RunOutcome) -> None:
        if self._causes not in (None, _AT_CAP):
            self._record("rejected")
        self._end_search()
        self._request = self._mender.given = []
