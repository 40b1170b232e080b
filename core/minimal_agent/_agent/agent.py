"""An agent: a model, tools and a prompt, which can drive any number of sessions.

This is the public face. The work is in `configured` and `components` (making one), `opening` (its sessions),
`inspecting` (what it has), and `arguments` and `asking` (running a task).
"""

from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack, cast
from weakref import WeakValueDictionary

from attrs import evolve
from typing_extensions import TypeForm, TypeVar

from .._config.kernel import AgentSettings
from .._config.layers import Config
from .._engine.context.context import Context
from .._engine.context.setup import give_sources
from .._engine.context.sources import ContextSource
from .._engine.loop.iterating import iterate
from .._engine.loop.result import AskResult
from .._engine.loop.run import Run
from .._engine.session.question import Question
from .._engine.session.scope import Scope
from .._engine.spec import AgentSpec, PromptFunction
from .._engine.tools.base import AnyTool, BaseTool
from .._engine.tools.catalog import Catalog, schema_of
from .._engine.tools.control import Handoff
from .._model.llm import LLM
from .._model.options import ModelOptions
from .._plugins.discovery import tool_maker
from .._storage.meta import SessionMeta
from .._storage.owners import AnyOwner, Owner, owner_name
from .._storage.store import Store
from .._values.importing import importing
from .._values.messages import Message
from .._values.provider import ReasoningConfig
from .._values.provider_tools import ProviderTool
from .._values.replies import StreamChunk
from . import inspecting, opening
from .agent_tool import AgentTool, AgentToolArguments
from .arguments import (
    AnswerArguments,
    AskArguments,
    RunArguments,
    Task,
    check_turns,
    checked_options,
    checked_services,
    run_options,
)
from .manager import DEFAULT_DIR, SessionManager
from .session import Session

if TYPE_CHECKING:
    from .._plugins.selection import Selection
    from .hookspecs import Middlewares
    from .live import LiveSession
    from .stream_events import StreamEvent

T = TypeVar("T", default=str)
"""The type of a run's output. With its default, the methods need no overloads."""
TEXT = cast(type[str], None)
"""No `output` was asked for. pyright infers `T` from this default."""


class _Default(int):
    """A default that can be told from the same number given by the caller."""


DEFAULT_TURNS = _Default(10)


class Agent:
    """A model, tools and a prompt. One agent can drive any number of sessions at once."""

    @importing()
    def __init__(
        self,
        llm: LLM | str,
        tools: Iterable[AnyTool | ProviderTool | Callable[..., Any]] = (),
        *,
        reasoning: ReasoningConfig | None = None,
        reasoning_config: ReasoningConfig | None = None,
        prompt: str | Path | PromptFunction | None = None,
        context_sources: Iterable[ContextSource] | None = None,
        context_cls: type[Context] = Context,
        max_turns: int = DEFAULT_TURNS,
        workspace_root: Path | str | None = None,
        enable_skills: bool = True,
        session_manager: SessionManager | None = None,
        name: str = "default",
        plugins: "Sequence[object] | Selection | None" = None,
        middleware: "Middlewares" = (),
        config: Config | Mapping[str, Any] | None = None,
        services: Mapping[Any, object] | None = None,
        options: ModelOptions | None = None,
        handoffs: "Iterable[Agent | Handoff]" = (),
        raise_tool_errors: bool = False,
    ) -> None:
        """`llm` may be "backend:model". A function as the `prompt` is called for each run, with services.

        `plugins` adds to the `base` set: installed plugins by name, or modules and objects with hooks.
        The first of `middleware` is the outermost. `services` are objects by type, for tools and in
        place of the plugins' own. A mapping as `config` goes over the settings files.
        What `config` says of `prompt`, `max_turns` and `plugins` holds where that argument is not given.
        With `raise_tool_errors`, a tool's exception ends the run, unless it is a `ToolError` or a `Retry`.
        """
        from .components import build_runtime
        from .configured import (
            checked_prompt,
            configured_prompt,
            load_settings,
            named_llm,
            options_with_tools,
        )

        llm = llm if isinstance(llm, LLM) else named_llm(llm)
        check_turns(max_turns)
        services = checked_services(services)
        root = Path(workspace_root).resolve() if workspace_root else None
        configured = bool(middleware) or any(given is not None for given in (plugins, config, services))
        config, given = load_settings(config, root, llm)
        settings = config.table("", AgentSettings)
        if prompt is None:
            prompt = configured_prompt(given)
        if max_turns is DEFAULT_TURNS and given.origin("max_turns"):
            max_turns = settings.max_turns
        self.runtime = build_runtime(config, given, plugins, middleware, services, session_manager)
        made = [each if isinstance(each, BaseTool | ProviderTool) else tool_maker()(each) for each in tools]
        self.spec = AgentSpec(
            name=name,
            llm=llm,
            runtime=self.runtime,
            configured=configured,
            tools=tuple(each for each in made if not isinstance(each, ProviderTool)),
            handoffs=list(handoffs),
            prompt=checked_prompt(prompt),
            context_sources=None if context_sources is None else tuple(context_sources),
            context_cls=context_cls,
            reasoning=reasoning or reasoning_config,
            options=options_with_tools(checked_options(options), made, given, llm),
            max_turns=int(max_turns),
            max_tool_calls=settings.max_tool_calls,
            raise_tool_errors=raise_tool_errors,
            workspace_root=root,
            enable_skills=enable_skills,
        )
        llm.use(self.runtime, name)
        self.session_manager = session_manager or SessionManager()
        self._manager.is_default = session_manager is None
        self._model_from_settings = False
        """Whether the settings chose its model. One that code or a flag names goes over a session's own."""
        self._copies: WeakValueDictionary[AgentSpec, Self] = WeakValueDictionary()
        # A clash of names or a bad schema fails here. The agent's own tools come first.
        for each in self.tools[: len(self.spec.tools)]:
            schema_of(each)

    @classmethod
    def from_config(
        cls,
        name: str | None = None,
        *,
        workspace_root: Path | str | None = None,
        plugins: Sequence[object] | None = None,
        config: Mapping[str, Any] | None = None,
        **arguments: Any,
    ) -> Self:
        """The agent of the settings files, or of `[agents.NAME]`. Other arguments are the constructor's."""
        from .._plugins.resources import load_config
        from .configured import configured_arguments

        settings = load_config(workspace_root, agent=name, overrides=config, plugins=plugins)
        arguments = configured_arguments(settings, plugins) | arguments
        arguments.setdefault(
            "session_manager", SessionManager(base_dir=arguments["workspace_root"] / DEFAULT_DIR)
        )
        llm = arguments.pop("llm", None)
        agent = cls(llm or LLM.from_config(settings), **arguments)
        origins = [settings.origin("llm", key) for key in ("model", "backend")]
        agent._model_from_settings = not llm and not any(each and each.name == "flags" for each in origins)
        return agent

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def llm(self) -> LLM:
        return self.spec.llm

    @property
    def tools(self) -> list[AnyTool]:
        """Its own, and those of its plugins that need no session."""
        return inspecting.shared_tools(self.spec)

    @property
    def handoffs(self) -> "list[Agent | Handoff]":
        """Whom it can hand a session to. Append to it where two agents hand over to each other."""
        return self.spec.handoffs

    @handoffs.setter
    def handoffs(self, agents: "Iterable[Agent | Handoff]") -> None:
        self.spec.handoffs[:] = agents

    @property
    def workspace_root(self) -> Path | None:
        return self.spec.workspace_root

    @property
    def behavior_prompt(self) -> str:
        return self.spec.behavior_prompt

    @property
    def context_sources(self) -> list[ContextSource]:
        """Those that it was given, or else the defaults."""
        return inspecting.listed_sources(self.spec)

    @property
    def context_cls(self) -> type[Context]:
        return self.spec.context_cls

    @property
    def session_manager(self) -> SessionManager:
        return self._manager

    @session_manager.setter
    def session_manager(self, manager: SessionManager) -> None:
        if Store in self.runtime.container.services:
            manager.use(self.runtime.service(Store))  # type: ignore[type-abstract]
        self._manager = manager

    async def create_session(
        self,
        workspace_root: Path | str | None = None,
        *,
        name: str | None = None,
        owner: Owner | None = None,
        asked_by: str | None = None,
    ) -> Session:
        """A new recorded session, in the agent's workspace unless another is given.

        With `asked_by`, such as "eval", it is in no list of chats.
        """
        return await opening.create(
            self, workspace_root or self.workspace_root, name, owner, asked_by=asked_by
        )

    async def load_session(
        self, session_id: str, *, adopt: bool = False, owner: Owner | None = None
    ) -> Session:
        """Raises `SessionConfigMismatchError` if another model, workspace or context class made it.

        With `adopt`, the session takes this agent's instead, on the record. Another owner's is not found.
        """
        return await opening.load(self, session_id, adopt, owner)

    async def resume_session(self, session_id: str, *, owner: Owner | AnyOwner | None = None) -> Session:
        """Open a session as the commands and servers do, whatever has changed since it was stored.

        It works in this agent's workspace. It keeps its own model, unless that is out of reach, or the
        agent's was named in code or by a flag.
        """
        return await opening.resume(self, session_id, owner)

    async def list_sessions(
        self,
        *,
        owner: Owner | None = None,
        status: str | Collection[str] | None = None,
        limit: int | None = None,
    ) -> list[SessionMeta]:
        """One owner's sessions, or else the shared ones. The most recently used come first.

        Those that a tool or a guardrail made with `ask` are left out.
        """
        return await opening.listed(self, owner, status, limit)

    async def forget(self, owner: Owner, *, timeout: float = 10) -> dict[str, int]:
        """Remove an owner's sessions and all that plugins keep of them. Returns how many of each thing.

        Their runs in this process are stopped. It waits `timeout` seconds for those in other processes,
        and then raises `SessionBusyError`. It is safe to call again.
        """
        from .forgetting import forget_owner

        return await forget_owner(owner, self.runtime, self.session_manager, self.workspace_root, timeout)

    def new_context(self, scope: Scope) -> Context:
        """A context with this agent's prompt, sources and class, for a scope from `ctx.session.spawn`."""
        context = scope.new_context(
            behavior_prompt=self.behavior_prompt,
            workspace_root=self.workspace_root,
            context_cls=self.context_cls,
        )
        give_sources(self.spec, context)
        return context

    def run(
        self, context: Context, **arguments: Unpack[RunArguments]
    ) -> AsyncGenerator[Message | StreamChunk, None]:
        """Yield each message as it is added, and with `stream` each reply's chunks before it."""
        return iterate(Run(self.spec.for_context(context), context, run_options(arguments, RunArguments)))

    async def ask(
        self,
        prompt: Task,
        *,
        output: TypeForm[T] = TEXT,  # type: ignore[assignment]
        **arguments: Unpack[AskArguments[T]],
    ) -> AskResult[T]:
        """Run one task to its end, in a new session unless one is given.

        With None as the prompt, it goes on from where the session stopped.
        An error has the run's `session_id` and `usage`.
        """
        from . import asking

        return await asking.ask(self, prompt, run_options(arguments, AskArguments, output=output), arguments)

    def ask_sync(
        self,
        prompt: Task,
        *,
        output: TypeForm[T] = TEXT,  # type: ignore[assignment]
        **arguments: Unpack[AskArguments[T]],
    ) -> AskResult[T]:
        """`ask`, for code with no event loop. Connections stay open from one call to the next."""
        from .blocking import run_blocking

        return run_blocking(lambda: self.ask(prompt, output=output, **arguments))

    def stream(
        self,
        prompt: Task,
        *,
        output: TypeForm[T] = TEXT,  # type: ignore[assignment]
        **arguments: Unpack[AskArguments[T]],
    ) -> "AsyncGenerator[StreamEvent[T], None]":
        """`ask`, as events: text as it comes, tool calls, partial outputs, and last the result."""
        from . import asking
        from .streaming import stream

        options = run_options({**arguments, "stream": True}, AskArguments, output=output)
        return stream(lambda reader: asking.ask(self, prompt, evolve(options, reader=reader), arguments))

    async def answer(
        self,
        session_id: str,
        question_id: str,
        answer: str | bool | None,
        *,
        reason: str = "",
        arguments: Mapping[str, Any] | None = None,
        by: Owner | None = None,
        output: TypeForm[T] = TEXT,  # type: ignore[assignment]
        **keywords: Unpack[AnswerArguments[T]],
    ) -> AskResult[T]:
        """Answer a waiting session's question, from any process, and go on to the result or the next one.

        The model reads `reason`. `arguments` replace those of the same names in an approved call. `by` is
        who answered, for the record. Pass the turn's `output`, `validate`, `services` and callbacks again,
        since they cannot be stored. The same answer again finishes the turn, or gives its result.
        """
        from .answering import answer_and_go_on

        said = {"text": answer, "reason": reason, "arguments": arguments, "by": owner_name(by)}
        return await answer_and_go_on(self, session_id, question_id, said, output, keywords)

    async def questions(self, session_id: str, *, owner: Owner | None = None) -> list[Question]:
        """The questions that a session waits for. This reads only its summary."""
        from .answering import open_questions

        return await open_questions(self, session_id, owner)

    async def attach(
        self,
        session: Session | str | None = None,
        *,
        interactive: bool = True,
        resume: bool = True,
        owner: Owner | None = None,
        **arguments: Unpack[RunArguments],
    ) -> "LiveSession":
        """A session, new unless one is given, that runs whatever is posted to it.

        If `interactive`, its questions wait for `answer`. With `resume`, what a crash or a shutdown left
        unfinished goes on at once. Streaming is on, and the `arguments` hold for each turn.
        """
        from .live import attach

        return await attach(self, session, owner, arguments, interactive=interactive, resume=resume)

    def as_tool(self, **arguments: Unpack[AgentToolArguments]) -> AnyTool:
        """A tool that gives this agent a task, as a sub-agent of the caller, and returns its answer."""
        return AgentTool(self, arguments)

    def for_context(self, context: Context) -> Self:
        """Itself, or its copy with the model that this context's session keeps."""
        return self._with_spec(self.spec.for_context(context))

    def prepare(self, context: Context) -> None:
        """Build the components that a run on this context would use, so that a mistake shows. None starts."""
        inspecting.build_components(self.spec, context)

    async def survey_tools(self) -> Catalog:
        """Load third parties' tool sources as a run would, with no session. See `visible` and `left_out`."""
        return await inspecting.survey_tools(self.spec)

    async def aclose(self) -> None:
        """Close what the plugins keep open on this event loop. A later run opens it again."""
        await self.runtime.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _with_spec(self, spec: AgentSpec) -> Self:
        if spec is self.spec:
            return self
        agent = self._copies.get(spec)
        if agent is None:
            agent = self._copies[spec] = copy(self)
            agent.spec = spec
        return agent
