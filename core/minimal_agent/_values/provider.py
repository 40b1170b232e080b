"""The seam between the kernel and a model backend."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from inspect import cleandoc
from typing import Any, ClassVar, Literal, Protocol

from attrs import evolve, field, frozen
from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

from ..errors import ConfigError
from .messages import Message, Role, Value
from .provider_tools import ProviderTool
from .replies import StreamChunk

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]
SchemaSupport = Literal["never", "without_tools", "with_tools"]


class LLMTool(Value):
    """A tool as the model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str = ""
    parameters: dict[str, Any]

    @classmethod
    def from_model(
        cls, model: type[BaseModel], *, name: str | None = None, description: str | None = None
    ) -> "LLMTool":
        """The tool whose arguments are a pydantic model's fields."""
        schema = model.model_json_schema()
        schema.pop("description", None)
        if description is None:
            description = cleandoc(model.__doc__ or "")
        return cls(name=name or model.__name__, description=description, parameters=schema)


class ReasoningConfig(Value):
    """How to turn a model's reasoning on, and where its trace comes back."""

    request_params: dict[str, Any] = Field(default_factory=dict)
    response_field: str = "reasoning_content"
    effort_param: str = "reasoning_effort"


@frozen(kw_only=True)
class Endpoint:
    """Where a model is and how to reach it, after settings were applied."""

    backend: str
    model: str
    api_key: str | None = field(default=None, repr=False)
    base_url: str | None = None
    timeout: float | None = None
    """Seconds that the server may stay silent."""
    headers: Mapping[str, str] = field(factory=dict, repr=False)
    site_url: str | None = None
    app_name: str | None = None
    api: str | None = None
    """The wire format, if the user chose one."""
    max_output_tokens: int | None = None
    """The model's own limit, if the user gave it."""
    reasoning_continuity: bool = False
    key_function: Callable[[], str | Awaitable[str]] | None = field(default=None, repr=False)
    """Gives the key for each attempt, in place of `api_key`."""
    client: Any = field(default=None, repr=False)
    """The user's own SDK client, which requests go through. It is borrowed, and never closed."""
    auth: str | None = None
    """How to sign in, where that is not with a key."""
    region: str | None = None
    project: str | None = None
    profile: str | None = None
    base_model: str | None = None
    """The model behind a name that does not say it, such as a deployment's or an ARN."""


@frozen(kw_only=True)
class ModelRequest:
    """All that a model is asked in one call."""

    messages: list[Message]
    """Repaired: one leading system message at most, and each call directly followed by its results."""
    tools: Sequence[LLMTool] = ()
    """The same object for as long as the tools stay the same."""
    provider_tools: Sequence[ProviderTool] = ()
    """For gates and encoders: the option of that name, as `Connection.provider_tool` made it."""
    stream: bool = False
    include_usage: bool = True
    options: Mapping[str, Any] = field(factory=dict)
    """Only what the caller set, under the names of `LLM.generate`: `max_tokens`, `temperature`..."""
    extra: Mapping[str, Any] = field(factory=dict)
    """Goes into the request's body as it is, over anything else."""
    reasoning_field: str | None = None
    """Where the reply's reasoning is. None means wherever this backend usually puts it."""
    want_raw: bool = False
    """Whether the caller can see `StreamChunk.raw`. The agent's loop does not, and saves the cost."""

    def replace(self, **changes: Any) -> "ModelRequest":
        """A copy with these fields changed."""
        return evolve(self, **changes)

    def followed_by(self, *messages: Message | str) -> "ModelRequest":
        """A copy with more messages at its end. A string is a user message."""
        more = [Message(role=Role.USER, content=each) if isinstance(each, str) else each for each in messages]
        return evolve(self, messages=[*self.messages, *more])

    def key(self) -> str:
        """A hash of all that the model is asked, to key a cache with."""
        asked = [self.messages, list(self.tools), dict(self.options), dict(self.extra)]
        return hashlib.sha256(json.dumps(to_jsonable_python(asked), sort_keys=True).encode()).hexdigest()


@frozen(kw_only=True)
class ModelProfile:
    """What a small model needs changed about an agent's defaults."""

    prompt: str
    """Replaces the default prompt and its default context. A user's own prompt stays."""
    tools: frozenset[str] | None = None
    """Which of the plugins' tools to offer; None is all. Those that the user listed are always offered."""
    hidden_tools: frozenset[str] = frozenset()
    """Plugins' tools not to offer."""

    def offers(self, name: str) -> bool:
        """Whether the model is offered a plugin's tool of this name."""
        return name not in self.hidden_tools and (self.tools is None or name in self.tools)


class Encoder(Protocol):
    """Turns one conversation's requests into bytes, remembering what it has already encoded."""

    def encode(self, request: ModelRequest) -> list[bytes]:
        """The request's body in pieces, to be joined with nothing between them.

        Give each message a piece of its own and return the same object for it every time: the audit
        trail stores a piece once, however many requests repeat it.
        """


class Connection(ABC):
    """One model at one endpoint. It may be used from several event loops."""

    model: str
    """The model's name. `prepare()` may settle it."""
    profile: ModelProfile | None = None
    context_window: int | None = None
    """If the backend itself knows it, after `prepare()`."""
    vendor: str | None = None
    """Whose prices apply, where the backend's name does not say: an id of genai-prices, such as "aws"."""
    encodes_in_send: bool = False
    """True if a library makes the body only as it sends. The encoder's bytes then only size the call for
    the gates, and `send` first yields a chunk with `sending`, which is on the record when it resumes."""
    calls_a_model: bool = True
    """False for one that has its reply already. Its calls are recorded, but pass no gate."""

    async def route(self, request: ModelRequest) -> "Connection":
        """Inside `standing_in`: the connection for one attempt at this request, asked before the gates."""
        return self

    async def prepare(self) -> None:  # noqa: B027
        """Do what must come before the first request. Called often, so repeats must be free."""

    def schema_support(self, schema: Mapping[str, Any]) -> SchemaSupport:
        """When this schema works as a `response_format`. Elsewhere, an agent offers a tool for its answer.

        Say "with_tools" only if the model is shown the schema, and can still call tools.
        """
        return "without_tools"

    def provider_tool(self, tool: ProviderTool) -> ProviderTool:
        """The tool as it is sent, with its bound and its fee. Raise `ConfigError` if it cannot be."""
        raise ConfigError(
            f"{self.model} cannot take the provider tool {tool.definition['type']!r}: its backend runs none. "
            'If it is meant for another model, give it backend="NAME".'
        )

    @abstractmethod
    def encoder(self) -> Encoder:
        """A new encoder, for one conversation."""

    @abstractmethod
    def send(self, body: bytes, request: ModelRequest) -> AsyncGenerator[StreamChunk, None]:
        """Make one attempt, with no retries, and raise an `LLMError` unless the reply is whole.

        A reply that is not streamed is one chunk. Each tool call keeps one index of its own.
        """

    @property
    def raw(self) -> Any:
        """The vendor's own client, if there is one."""
        return None


class Provider(ABC):
    """Serves one or more backends."""

    lifetime: ClassVar[str] = "process"
    backends: ClassVar[Sequence[str]]
    generates: ClassVar[bool] = True
    """False for one that only embeds, and so has no class to hold against `llm.max_class`."""

    def rank(self, endpoint: Endpoint) -> int:
        """Of the providers of a backend, the highest serves the endpoint. 0 is not at all."""
        return 1

    @abstractmethod
    def connect(self, endpoint: Endpoint) -> Connection:
        """Do no I/O here. Raise `ConfigError` if the endpoint lacks a key or an address."""
