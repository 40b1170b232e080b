"""With nobody there, the model is told so, and is not offered the tool."""

from collections.abc import Mapping
from typing import Any

from minimal_agent import SessionView
from minimal_agent.agent import TurnStep
from minimal_agent.llm import Usage
from minimal_agent.session import Questions, State
from minimal_agent.tools import AnyTool, ToolGuard

from .tool import AskUser


class Attendance(State):
    """Journaled, so that a replay offers the same tools."""

    name = "ask_user.attendance"
    rewinds = False

    def reset(self) -> None:
        self.is_unattended = False

    def apply(self, data: Mapping[str, Any]) -> None:
        self.is_unattended = data["is_unattended"]


class NoteAttendance(TurnStep):
    def __init__(self, session: SessionView) -> None:
        self._session = session

    async def before_run(self) -> None:
        attendance, is_unattended = self._session.state(Attendance), not self._session.questions.attached
        if attendance.is_unattended != is_unattended:
            attendance.record(is_unattended=is_unattended)

    async def after_call(self, usage: Usage | None) -> None:
        await self.before_run()


class HideWhenUnattended(ToolGuard):
    def __init__(self, session: SessionView) -> None:
        self._session = session

    @property
    def hiding_inputs(self) -> bool:
        return self._session.state(Attendance).is_unattended

    def hides(self, tool: AnyTool) -> str | None:
        if isinstance(tool, AskUser) and self._session.state(Attendance).is_unattended:
            return "nobody is here to answer. Decide yourself, and say what you assumed."
        return None


class Unattended:
    name = "unattended"
    stays = True
    lifetime = "process"

    async def gather(self, session: SessionView, *, questions: Questions) -> str | None:
        if questions.attached:
            return None
        return "Nobody is here to answer. Don't ask questions: decide, and say what you assumed."
