"""What only a live session's subscribers receive."""

from attrs import define

from minimal_agent._engine.session.questions import Question
from minimal_agent._storage.queue import Queued
from minimal_agent._values.events import Event
from minimal_agent._values.messages import Message
from minimal_agent._values.replies import Usage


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
