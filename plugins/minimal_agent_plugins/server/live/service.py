"""The service behind `Agent.attach`. Every agent loads this file, so the rest is imported on use."""

from minimal_agent import Agent, Session
from minimal_agent.agent import RunOptions
from minimal_agent.live import LiveSession, LiveSessions


class Drivers(LiveSessions):
    lifetime = "process"

    def attach(self, agent: Agent, session: Session, options: RunOptions, interactive: bool) -> LiveSession:
        from .session import SessionDriver

        return SessionDriver(agent, session, options, interactive)
