from minimal_agent._agent.agent import Agent as Agent
from minimal_agent._agent.arguments import (
    AnswerArguments as AnswerArguments,
    AskArguments as AskArguments,
    RunArguments as RunArguments,
)
from minimal_agent._agent.manager import SessionManager as SessionManager
from minimal_agent._agent.session import Session as Session
from minimal_agent._engine.context.context import Context as Context
from minimal_agent._engine.context.store import MessageStore as MessageStore
from minimal_agent._engine.loop.options import RunOptions as RunOptions
from minimal_agent._engine.loop.result import AskResult as AskResult
from minimal_agent._engine.loop.steps import RunOutcome as RunOutcome, TurnStep as TurnStep
from minimal_agent._engine.session.scope import (
    NullScope as NullScope,
    RecordedScope as RecordedScope,
    Scope as Scope,
)
from minimal_agent._engine.session.view import SessionView as SessionView, Transcript as Transcript
from minimal_agent._engine.spec import AgentSpec as AgentSpec
from minimal_agent._storage.meta import SessionMeta as SessionMeta
from minimal_agent.errors import SessionConfigMismatchError as SessionConfigMismatchError
