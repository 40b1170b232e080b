"""From events to notices."""

from minimal_agent import Role, SessionView
from minimal_agent.bus import QuestionAsked, RunEnded

from .config import WebhookConfig
from .outbox import Outbox

MAX_CONTENT = 4000


class Notifier:
    events = (RunEnded, QuestionAsked)

    def __init__(self, config: WebhookConfig, outbox: Outbox, session: SessionView) -> None:
        self._config = config
        self._outbox = outbox
        self._session = session

    async def consume(self, event: RunEnded | QuestionAsked) -> None:
        if self._config.url is None:
            return
        notice = {"event": event.type, "ts": event.ts, "session_id": event.session_id, "run_id": event.run_id}
        if isinstance(event, QuestionAsked):
            if "wait" in self._config.on:
                text = f"Session {event.session_id} is waiting for an answer."
                self._outbox.post(
                    notice | {"text": text, "kind": event.kind, "question_id": event.question_id}
                )
        elif "end" in self._config.on and event.scope_id is None:  # a sub-agent's end is not the run's
            self._outbox.post({**notice, **self._outcome(event)})

    def _outcome(self, event: RunEnded) -> dict[str, object]:
        outcome: dict[str, object] = {
            "text": f"A run of session {event.session_id} ended: {event.status}.",
            "status": event.status,
            "calls": event.calls,
            "duration_ms": event.duration_ms,
        }
        if self._config.include_content:
            last = [m.text for m in self._session.transcript[-1:] if m.role is Role.ASSISTANT]
            outcome["answer"] = last[0][:MAX_CONTENT] if last and event.calls else None
            # An error's text can quote the conversation.
            outcome["reason"] = event.reason and event.reason[:MAX_CONTENT]
        return outcome
