"""What only a live session's subscribers receive."""

from attrs import define

from minimal_agent.bus import Event
from minimal_agent.llm import Message, Usage
from minimal_agent.session import Question, Queued


@define
class Snapshot(Event):
    """The whole present state. It replaces all that a subscriber knew."""

    type = "snapshot"
    recorded = False
    messages: list[Message]
    partial_text: str
    partial_reasoning: str
    queue: list[Queued]
    questions: list[Question]
    busy: bool
    usage: Usage | None
    halted: str | None


@define
class QuestionOpened(Event):
    """A question waits for `answer`."""

    type = "question.open"
    recorded = False
    question: Question


@define
class QuestionClosed(Event):
    """A question was answered, timed out, or is no longer asked."""

    type = "question.close"
    recorded = False
    question_id: str


@define
class TurnFailed(Event):
    """A turn raised an error, or could not start."""

    type = "error"
    recorded = False
    error: str


@define
class Idle(Event):
    """No turn is left to run."""

    type = "idle"
    recorded = False


@define
class TurnRetried(Event):
    """The last turn, which failed or was stopped, is taken up again."""

    type = "turn.retried"
