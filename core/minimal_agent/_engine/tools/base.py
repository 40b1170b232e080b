"""What a tool is."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Container, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from attrs import define, field, frozen
from pydantic import BaseModel, ValidationError

from ..._plugins.injection import resolved
from ..._plugins.needs import Need
from ..._values.credentials import scrub_credentials
from ..._values.loops import in_own_thread
from ..._values.messages import ContentPart, ToolCall
from ..._values.provider import LLMTool
from ...errors import describe_error
from ..injection import with_services
from .arguments import boolean_for_number, dropped_argument, has_boolean, may_have_dropped, mend_arguments
from .results import media_in, render_result

if TYPE_CHECKING:
    from ..session.view import SessionView
    from ..spec import AgentSpec
    from .catalog import Catalog

In = TypeVar("In", bound=BaseModel)
Out = TypeVar("Out")

PermissionCallback = Callable[[str, str], bool | Awaitable[bool]]


@frozen
class ValidationOk:
    """`validate` found nothing wrong."""

    ok: ClassVar[bool] = True


@frozen
class ValidationErr:
    """`validate` refuses the call. The model reads the message."""

    message: str
    ok: ClassVar[bool] = False


ValidationResult = ValidationOk | ValidationErr
_VALID = ValidationOk()


@frozen
class Access:
    """Something that a call reaches, for guards to rule on."""

    kind: Literal["read", "search", "write", "run", "network", "outside", "host", "install"]
    """"search" reads all below a folder. "network" and "outside" are what a command asks for beyond its
    sandbox.
    """
    target: str = ""
    """A path, a command, or a host name in lower-case ASCII."""
    root: Path | None = None
    """Where a relative path starts."""
    read_only: bool = False
    """Of a command: it does not ask to write, and the tool obeys `ToolContext.read_only`."""
    altered: tuple[str, ...] = ()
    """Of a command: what earlier ones changed that could give its words another meaning, such as PATH."""


class ToolError(Exception):
    """An expected failure. The model reads its message, with no exception name and no credentials."""

    def __str__(self) -> str:
        return scrub_credentials(super().__str__())


class OutcomeUnknown(ToolError):
    """Raise it if the call may have had its effect. To call the tool again in that turn takes an approval."""


def _bare_session() -> "SessionView":
    from ..session.scope import NullScope

    return NullScope().view


@define
class ToolContext:
    """What one invocation knows of its surroundings. A bare one records nothing."""

    permission_callback: PermissionCallback | None = None
    session: "SessionView" = field(factory=_bare_session)
    tool_call_id: str | None = None
    read_only: bool = False
    """Whether the call was let through only on condition that it can write nothing."""

    async def provide(self, needs: Iterable[Need], tool: "AnyTool") -> dict[str, Any]:
        """The services for these parameters of a tool, by parameter."""
        return await self.session._scope.wiring.provide(needs, tool)

    async def in_thread(self, function: Callable[[], object], *, read_only: bool = False) -> Any:
        """Run blocking code. If it is cancelled and not `read_only`, the next write waits for it to end."""
        work = in_own_thread(function)
        try:
            return await resolved(await asyncio.wrap_future(work))
        finally:
            if not work.done() and not read_only:
                self.session._scope.stragglers.append(work)


def describe_unexpected(error: BaseException, ctx: ToolContext) -> str:
    """For the model. It would pass on to an owner whatever the text says of the server or of other users."""
    return describe_error(error) if ctx.session.owner is None else "an internal error, which was logged."


class BaseTool(ABC, Generic[In, Out]):
    """Something that a model can call. One instance serves every session, so keep no session's state in it.

    `invoke` and `validate` receive a service for each annotated keyword-only parameter they add.
    """

    name: str
    input_schema: type[In]
    """Its docstring is the description that the model reads."""
    is_read_only: bool = False
    """Read-only calls run side by side, and are run again after a crash."""
    can_run_read_only: bool = False
    """Whether it obeys `ToolContext.read_only`, so that it may be offered where nothing may be written."""
    is_idempotent: bool = False
    """Whether a call that a crash cut short is safe to repeat."""
    is_resumable: bool = False
    """Whether it goes on from where a crash cut it short. It does not, once a new message has come."""
    runs_to_end: bool | Literal["if_approved"] = False
    """Whether a run that is stopped gives a started call 30 s to end, and stores its result."""
    asks_each_time: bool = False
    """Whether an approval holds for one call only. Set it if `needs_permission` depends on the arguments."""
    limits_output: bool = False
    """Whether it pages or cuts its own result, which is then not offloaded."""
    category: str | None = None
    """What guards may know the tool by: "files", "shell", "web", "memory", "delegation"..."""
    server: str | None = None
    """The MCP server that it belongs to."""
    is_external: bool = False
    """Whether its results are someone else's text, which is then fenced as data."""
    is_from_user: bool = False
    """Whether its results are the user's own words, which are not scanned for injected instructions."""
    service_needs: Sequence[Need] = ()
    """Services that it takes besides those in the signatures of `invoke` and `validate`."""
    unmarked_needs: Sequence[Need] = ()
    """Those of them that the model would fill in if the service were left out."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in ("invoke", "validate"):
            if name in vars(cls):
                setattr(cls, name, with_services(vars(cls)[name]))

    # The open-ended signatures let an override add its services.
    @abstractmethod
    async def invoke(self, args: In, ctx: ToolContext, *_: Any, **services: Any) -> Out:
        """Do the work. Raise `ToolError` for a failure that the model should read."""

    def parse_arguments(self, arguments: dict[str, Any]) -> In:
        """The model's arguments as an `input_schema`. Near misses, such as a list in a string, are mended."""
        try:
            args = self.input_schema.model_validate(_copy(arguments))
        except ValidationError:
            mended = mend_arguments(arguments, self.as_llm_tool().parameters)
            if mended == arguments:
                raise
            args, arguments = self.input_schema.model_validate(_copy(mended)), mended
        if has_boolean(arguments) and (path := boolean_for_number(arguments, self.as_llm_tool().parameters)):
            raise ToolError(f"{path}: Input should be a number, not a boolean")
        if may_have_dropped(arguments, args) and (problem := dropped_argument(_copy(arguments), type(args))):
            raise ToolError(problem)
        return args

    async def validate(self, args: In, ctx: ToolContext, *_: Any, **services: Any) -> ValidationResult | None:
        """Refuse bad input before anyone is asked for permission. May be a plain function too."""
        return _VALID

    def needs_permission(self, args: In) -> bool:
        """Whether the person is asked first, unless a guard rules on the call."""
        return False

    async def needs_permission_in(self, args: In, ctx: ToolContext) -> bool:
        """Override this in place of `needs_permission` if the answer depends on the session."""
        return bool(await resolved(self.needs_permission(args)))

    def accesses(self, args: In, ctx: ToolContext) -> Sequence[Access]:
        """What the call reaches, for guards to rule on."""
        return ()

    def permission_description(self, args: In) -> str:
        """What the person who is asked for permission reads."""
        return f"{self.name} {json.dumps(args.model_dump(by_alias=True), ensure_ascii=False, default=str)}"

    async def permission_description_in(self, args: In, ctx: ToolContext) -> str:
        """Override this in place of `permission_description` if the text depends on the session."""
        return str(await resolved(self.permission_description(args)))

    def render_result_for_assistant(self, out: Out) -> str:
        """The text that the model reads."""
        return render_result(out)

    def render_parts_for_assistant(self, out: Out) -> list[ContentPart]:
        """Media to show the model. It follows the batch's results in one user message."""
        return media_in(out)

    def as_llm_tool(self) -> LLMTool:
        """The name, description and schema that the model is offered."""
        return LLMTool.from_model(self.input_schema, name=self.name)

    def for_services(self, given: Container[object], provided: Container[object]) -> "BaseTool[In, Out]":
        """The tool for an agent with services of these types: `given` to it, or `provided` by plugins."""
        return self

    def settings_needs(self) -> list[Need]:
        """The arguments that are its plugin's settings, if a plugin registers it."""
        return []


AnyTool = BaseTool[Any, Any]


def _copy(value: Any) -> Any:
    """The transcript holds the original, which a validator or a tool must not change."""
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


@frozen
class LeftOut:
    """A tool, or a set of tools, that should be there and is not."""

    what: str
    reason: str
    required: bool = False
    """Whether a run fails without it."""


class ToolSource(ABC):
    """Tools that come and go. It is asked before every model call."""

    wait_seconds: float | None = 30
    """How long a third party's source may take to be entered, or to refresh. None sets no limit."""

    async def refresh(self) -> None:  # noqa: B027
        """Bring the list up to date, if that takes I/O."""

    def left_out(self) -> Sequence[LeftOut]:
        """What it could not load. While there is any, the names that its tools last had stay taken."""
        return ()

    @abstractmethod
    def tools(self, agent: "AgentSpec") -> Sequence[AnyTool]:
        """Return the same objects while nothing changes, so that requests keep their prefix."""


class ToolPresenter(ToolSource):
    """Decides which tools the model is shown, in sub-agents too. The first that is registered counts."""

    def tools(self, agent: "AgentSpec") -> Sequence[AnyTool]:
        """None of its own."""
        return ()

    @abstractmethod
    def present(self, catalog: "Catalog") -> Sequence[AnyTool] | None:
        """The tools to show, or None for the catalog's visible ones."""

    @abstractmethod
    def redirect(self, call: ToolCall, catalog: "Catalog") -> ToolCall:
        """The call to run in place of this one, with the same id."""
