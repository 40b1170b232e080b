from minimal_agent._agent.live import (
    LiveSession as LiveSession,
    LiveSessions as LiveSessions,
    TurnControl as TurnControl,
)
from minimal_agent_plugins.server.live.events import (
    Idle as Idle,
    QuestionClosed as QuestionClosed,
    QuestionOpened as QuestionOpened,
    Snapshot as Snapshot,
    TurnFailed as TurnFailed,
)
from minimal_agent_plugins.server.live.host import Host as Host
from minimal_agent_plugins.server.live.runner import Runner as Runner
