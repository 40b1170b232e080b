"""A small kernel for LLM agents, with every feature a plugin."""

from typing import TYPE_CHECKING

from .internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .agent.agent import Agent
    from .agent.result import AskResult
    from .app import App as App
    from .audit.calls import ReconstructedCall, reconstruct_call
    from .audit.runs import RunSummary, RunView, SpawnedAgent, run_summaries, session_runs, single_run
    from .audit.source import find_agent_scope
    from .config.environment import Settings, settings
    from .context.context import Context
    from .errors import (
        ConfigError,
        MinimalAgentError,
        MissingExtraError,
        PluginError,
        SessionBusyError,
        SessionConfigMismatchError,
        SessionHaltedError,
    )
    from .live.session import LiveSession
    from .llm.facade import LLM
    from .llm.messages import Message, Role
    from .llm.provider import Backend
    from .plugins.hookspecs import hookimpl
    from .plugins.needs import Inject
    from .session.manager import SessionManager
    from .session.scope import Scope
    from .session.session import Session
    from .session.view import SessionView, Transcript
    from .tools.base import BaseTool, ToolContext
    from .tools.function import tool
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "minimal_agent_plugins.server.app": "App",
            ".agent.agent": "Agent",
            ".agent.result": "AskResult",
            ".audit.calls": "ReconstructedCall reconstruct_call",
            ".audit.runs": "RunSummary RunView SpawnedAgent run_summaries session_runs single_run",
            ".audit.source": "find_agent_scope",
            ".config.environment": "Settings settings",
            ".context.context": "Context",
            ".errors": "ConfigError MinimalAgentError MissingExtraError PluginError "
            "SessionBusyError SessionConfigMismatchError SessionHaltedError",
            ".live.session": "LiveSession",
            ".llm.facade": "LLM",
            ".llm.messages": "Message Role",
            ".llm.provider": "Backend",
            ".plugins.hookspecs": "hookimpl",
            ".plugins.needs": "Inject",
            ".session.manager": "SessionManager",
            ".session.scope": "Scope",
            ".session.session": "Session",
            ".session.view": "SessionView Transcript",
            ".tools.base": "BaseTool ToolContext",
            ".tools.function": "tool",
        },
    )

__all__ = [
    "LLM",
    "Agent",
    "AskResult",
    "Backend",
    "BaseTool",
    "ConfigError",
    "Context",
    "Inject",
    "LiveSession",
    "Message",
    "MinimalAgentError",
    "MissingExtraError",
    "PluginError",
    "ReconstructedCall",
    "Role",
    "RunSummary",
    "RunView",
    "Scope",
    "Session",
    "SessionBusyError",
    "SessionConfigMismatchError",
    "SessionHaltedError",
    "SessionManager",
    "SessionView",
    "Settings",
    "SpawnedAgent",
    "ToolContext",
    "Transcript",
    "find_agent_scope",
    "hookimpl",
    "reconstruct_call",
    "run_summaries",
    "session_runs",
    "settings",
    "single_run",
    "tool",
]
