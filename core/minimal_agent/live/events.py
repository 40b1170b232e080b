"""What only a live session's subscribers receive."""

from attrs import define

from ..bus.events import Event
from ..llm.messages import Message
from ..llm.replies import Usage
from ..session.questions import Question
from ..session.queue import Queued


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
    type = "question.open"
    recorded = False
    question: Question


@define
class QuestionClosed(Event):
    type = "question.close"
    recorded = False
    question_id: str


@define
class TurnFailed(Event):
    type = "error"
    recorded = False
    error: str


@define
class Idle(Event):
    type = "idle"
    recorded = False
