"""What the team needs done as sessions open and turns start and end."""

from minimal_agent import ConfigError, LiveSession, SessionView
from minimal_agent.agent import RunOutcome
from minimal_agent_plugins._shared.terms import TurnTerms
from minimal_agent_plugins.server.live.api import LiveStep

from .archive import is_archived
from .board import Board
from .chain import Limits
from .roster import Roster


class TeamStep(LiveStep):
    def __init__(
        self, roster: Roster, board: Board, limits: Limits, session: SessionView, terms: TurnTerms
    ) -> None:
        self._terms = terms
        self._name = roster.own
        self._board = board
        self._limits = limits
        self._session = session

    async def hosted(self, live: LiveSession) -> None:
        if not is_archived(self._session.records_dir, self._name):
            if self._board.has_background_work:
                self._terms.hold_background()
            self._board.resume()

    async def before_run(self) -> None:
        if is_archived(self._session.records_dir, self._name):
            raise ConfigError(
                f"The agent {self._name!r} is archived. To use it: minimal-agent agents restore {self._name}"
            )
        self._limits.new_turn()
        self._board.resume()

    async def after_run(self, outcome: RunOutcome) -> None:
        if outcome.status != "interrupted":
            self._board.end_turn(outcome.status)
