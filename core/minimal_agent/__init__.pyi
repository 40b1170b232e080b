from minimal_agent._agent.agent import Agent as Agent
from minimal_agent._agent.asking import RunTimeoutError as RunTimeoutError
from minimal_agent._agent.history import load_messages as load_messages
from minimal_agent._agent.live import LiveSession as LiveSession
from minimal_agent._agent.manager import SessionManager as SessionManager
from minimal_agent._agent.session import Session as Session
from minimal_agent._agent.stream_events import (
    Discarded as Discarded,
    PartialOutput as PartialOutput,
    ReasoningDelta as ReasoningDelta,
    StreamEvent as StreamEvent,
    TextDelta as TextDelta,
    ToolCalled as ToolCalled,
    ToolReturned as ToolReturned,
)
from minimal_agent._engine.context.context import Context as Context
from minimal_agent._engine.loop.ending import Retry as Retry
from minimal_agent._engine.loop.middleware import (
    AssembleAgain as AssembleAgain,
    MadeUp as MadeUp,
    Middleware as Middleware,
    NextModel as NextModel,
    NextTool as NextTool,
    ReplyStream as ReplyStream,
    ToolCallChanged as ToolCallChanged,
)
from minimal_agent._engine.loop.result import AskResult as AskResult
from minimal_agent._engine.session.question import Question as Question
from minimal_agent._engine.session.scope import Scope as Scope
from minimal_agent._engine.session.view import SessionView as SessionView, Transcript as Transcript
from minimal_agent._engine.tools.base import (
    BaseTool as BaseTool,
    OutcomeUnknown as OutcomeUnknown,
    ToolContext as ToolContext,
)
from minimal_agent._engine.tools.control import Finish as Finish, Handoff as Handoff
from minimal_agent._engine.tools.outcomes import ToolCallResult as ToolCallResult
from minimal_agent._model.llm import LLM as LLM
from minimal_agent._model.options import ModelOptions as ModelOptions
from minimal_agent._plugins.markers import hookimpl as hookimpl
from minimal_agent._plugins.needs import Inject as Inject
from minimal_agent._values.events import HandedOff as HandedOff
from minimal_agent._values.messages import (
    Citation as Citation,
    ImagePart as ImagePart,
    Message as Message,
    ProviderToolUse as ProviderToolUse,
    Role as Role,
)
from minimal_agent._values.model_errors import OutputValidationError as OutputValidationError
from minimal_agent._values.provider_tools import ProviderTool as ProviderTool
from minimal_agent.errors import (
    ConfigError as ConfigError,
    InvalidInputError as InvalidInputError,
    InvalidSessionIdError as InvalidSessionIdError,
    MinimalAgentError as MinimalAgentError,
    MissingExtraError as MissingExtraError,
    PluginError as PluginError,
    QuestionNotOpenError as QuestionNotOpenError,
    RunNotCompletedError as RunNotCompletedError,
    SessionBusyError as SessionBusyError,
    SessionConfigMismatchError as SessionConfigMismatchError,
    SessionHaltedError as SessionHaltedError,
    SessionNotFoundError as SessionNotFoundError,
    SessionWaitingError as SessionWaitingError,
    StoredOutputError as StoredOutputError,
)
from minimal_agent_plugins._shared.audit.calls import (
    ReconstructedCall as ReconstructedCall,
    reconstruct_call as reconstruct_call,
)
from minimal_agent_plugins._shared.audit.runs import (
    RunSummary as RunSummary,
    RunView as RunView,
    SpawnedAgent as SpawnedAgent,
    run_summaries as run_summaries,
    session_runs as session_runs,
    single_run as single_run,
)
from minimal_agent_plugins._shared.audit.source import find_agent_scope as find_agent_scope
from minimal_agent_plugins._shared.guardrail import Blocked as Blocked, Guardrail as Guardrail
from minimal_agent_plugins._shared.tools.function import tool as tool
from minimal_agent_plugins.models.backend import Backend as Backend
from minimal_agent_plugins.models.environment import Settings as Settings, settings as settings
from minimal_agent_plugins.server.app import App as App
