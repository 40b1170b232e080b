"""One model, whichever backend serves it."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from copy import copy
from typing import TYPE_CHECKING, Any, TypeVar, Unpack
from weakref import WeakKeyDictionary

from attrs import evolve
from pydantic import BaseModel

from .._values import structured
from .._values.finish import why_unfinished
from .._values.messages import Message, Role
from .._values.model_errors import OutputValidationError
from .._values.provider import (
    Connection,
    Endpoint,
    LLMTool,
    ModelProfile,
    ModelRequest,
    Provider,
    ReasoningConfig,
)
from .._values.replies import GenerateResponse, StreamChunk, StructuredResponse
from ..errors import ConfigError, suggestion
from .chooser import ModelOverrides, chooser
from .gateway import ModelCall
from .host import running
from .options import ModelOptions
from .repair import repair
from .retry import DEFAULT_RETRIES, worth_a_fallback
from .stand_in import stand_in

if TYPE_CHECKING:
    from .._config.layers import Config
    from .._plugins.runtime import Runtime

M = TypeVar("M", bound=BaseModel)


class Options(ModelOptions, total=False):
    """What is not given is not sent."""

    system: str | None
    tools: Sequence[LLMTool] | None
    response_format: Mapping[str, Any] | None
    n: int | None
    logprobs: bool | None
    top_logprobs: int | None
    reasoning: bool


class LLM:
    """One model at one endpoint. Its calls are gated, retried and billed, and recorded in a session."""

    def __init__(
        self,
        model: str,
        *,
        backend: str | None = None,
        reasoning_config: ReasoningConfig | None = None,
        api_key: str | Callable[[], str | Awaitable[str]] | None = None,
        base_url: str | None = None,
        timeout: float | None = None,
        max_retries: int | None = None,
        default_headers: Mapping[str, str] | None = None,
        settings: ModelOverrides | Mapping[str, Any] | None = None,
        fallbacks: Sequence["LLM"] = (),
        provider: Provider | None = None,
        client: object = None,
    ) -> None:
        """What is not given comes from the environment and `.env`. A `provider` replaces the plugins'.

        An `api_key` that is a function is called for each attempt. Requests go through a `client` of the
        vendor's SDK, if one is given, and it is never closed.
        """
        given = Endpoint(
            backend=backend or "",
            model=model,
            api_key=None if callable(api_key) else api_key,
            key_function=api_key if callable(api_key) else None,
            client=client,
            base_url=base_url,
            timeout=timeout,
            headers=default_headers or {},
        )
        resolved = chooser().resolve(given, settings)
        self.backend, self.endpoint = resolved.backend, resolved.endpoint
        self.reasoning_config = reasoning_config
        self.settings = resolved.settings
        """Its window, prices and wire format, where they differ from what the plugins know."""
        self.prices_trusted = True
        """False if a cloned repository chose them, or chose what they apply to."""
        self.own_prices: tuple[float | None, float | None] = (None, None)
        """If so, the input and output prices that the user's own settings give this model."""
        self.window_trusted = True
        self.request_trusted = True
        """False if a cloned repository adds fields to its requests that could change the bill."""
        self.fallbacks = list(fallbacks)
        self.resting_until = 0.0
        """When, by the monotonic clock, it is tried again after it failed and a fallback took over."""
        self.gives_way: Callable[[BaseException], bool] = worth_a_fallback
        """Whether a failure that is not retried again passes the call to a fallback."""
        if max_retries is None:
            max_retries = resolved.max_retries
        self.max_retries = DEFAULT_RETRIES if max_retries is None else max_retries
        self._provider = self._own_provider = provider
        self._runtime: Runtime | None = None
        self._agents: WeakKeyDictionary[Runtime, str] = WeakKeyDictionary()
        """The agents that it was given to: each one's plugins and settings, and its name."""
        self._config: Config | None = None
        self._default_runtime: Runtime | None = None
        """For calls that belong to no agent: the `base` plugins, with `_config` or the user's settings."""
        self._connection: Connection | None = None
        if provider is None and not resolved.is_built_in:
            chooser().find_provider(self.endpoint, None)  # so that a misspelt name fails here

    @classmethod
    def from_config(cls, config: "Config | None" = None) -> "LLM":
        """The model of the settings. With no key and no backend set, the embedded one."""
        from .._config.layers import Config

        config = config or Config.load()
        llm = chooser().configured(config)
        llm._config = config
        return llm

    @property
    def model(self) -> str:
        connection = self.connection if stand_in.get() else self._connection
        return connection.model if connection else self.endpoint.model

    @property
    def profile(self) -> ModelProfile | None:
        """Known once the model is prepared."""
        connection = self.connection if stand_in.get() else self._connection
        return connection.profile if connection else None

    @property
    def generates(self) -> bool:
        """False if it was given a provider that only embeds."""
        return self._own_provider is None or self._own_provider.generates

    @property
    def raw(self) -> Any:
        """The vendor's own client. What goes through it is not gated or recorded."""
        return self.connection.raw

    @property
    def connection(self) -> Connection:
        choose = stand_in.get()
        return choose(self, self._connect) if choose else self._connection or self._connect()

    def _connect(self) -> Connection:
        if self._connection is None:
            if self._provider is None:
                self._provider, self._runtime = chooser().find_provider(self.endpoint, self._runtime)
            self._connection = self._provider.connect(self.endpoint)
        return self._connection

    def use(self, runtime: "Runtime | None", agent: str | None = None) -> None:
        """Take the provider from an agent's plugins, unless there is one already.

        With the `agent`'s name, its gates also govern the calls that are made outside its runs.
        """
        if runtime and agent:
            self._agents.setdefault(runtime, agent)
        self._runtime = self._runtime or runtime
        for fallback in self.fallbacks:
            fallback._runtime = fallback._runtime or runtime

    def sibling(self, model: str) -> "LLM":
        """Another model at the same endpoint."""
        other = copy(self)
        other.endpoint = evolve(self.endpoint, model=model, max_output_tokens=None, base_model=None)
        other.settings = self.settings.for_sibling()
        other.prices_trusted, other.own_prices = True, (None, None)
        other.fallbacks, other.resting_until, other._connection = [], 0.0, None
        other._provider, other._agents = self._own_provider, WeakKeyDictionary()
        return other

    def with_connection(self, connection: Connection) -> "LLM":
        """A copy that uses this connection, with no fallbacks and no plugins of its own."""
        other = copy(self)
        other._runtime, other._connection, other.fallbacks = None, connection, []
        return other

    async def prepare(self) -> Connection:
        """Check the endpoint, and load the model if it is embedded."""
        connection = self.connection
        if self._runtime:
            await self._runtime.lifespan.enter()
        await connection.prepare()
        return connection

    async def generate(self, messages: Sequence[Message], **options: Unpack[Options]) -> GenerateResponse:
        """Make one call, and return the whole reply."""
        call = ModelCall(self, self._side_request(messages, options), running.get())
        async with aclosing(call.chunks()) as chunks:
            async for _ in chunks:
                pass
        return call.reply.response()

    async def stream(
        self, messages: Sequence[Message], *, include_usage: bool = True, **options: Unpack[Options]
    ) -> AsyncGenerator[StreamChunk, None]:
        """Make one call, and yield the reply as it arrives."""
        request = self._side_request(messages, options, stream=True, include_usage=include_usage)
        async with aclosing(ModelCall(self, request, running.get()).chunks()) as chunks:
            async for chunk in chunks:
                yield chunk

    async def generate_structured(
        self, messages: Sequence[Message], *, schema: type[M], **options: Unpack[Options]
    ) -> "StructuredResponse[M]":
        """`parsed` is None if the model refused. An answer that does not fit raises
        `OutputValidationError`.
        """
        options["response_format"] = structured.response_format(schema)
        reply = await self.generate(messages, **options)
        if reply.finish_reason == "length":
            raise OutputValidationError("The answer was cut off by the output limit. Raise max_tokens.")
        cause = why_unfinished(reply)
        if cause and not reply.refusal:
            raise OutputValidationError(f"There is no whole answer, because {cause}.")
        parsed = None if reply.refusal else structured.parse(schema, reply.text)
        return StructuredResponse(
            parsed=parsed, **{k: v for k, v in reply if k in StructuredResponse.model_fields}
        )

    def request(
        self,
        messages: list[Message],
        options: Mapping[str, Any],
        config: ReasoningConfig | None = None,
        **how: Any,
    ) -> ModelRequest:
        """`messages` must be repaired already."""
        given = {name: value for name, value in options.items() if value is not None}
        config = config or self.reasoning_config
        extra: dict[str, Any] = {}
        effort, reasoning = given.pop("effort", None), given.pop("reasoning", True)
        if reasoning and config:
            extra |= config.request_params
        if reasoning and effort:
            extra[(config or ReasoningConfig()).effort_param] = effort
        extra |= given.pop("extra", {})
        tools = given.pop("tools", ())
        field = config.response_field if config else None
        return ModelRequest(
            messages=messages, tools=tools, options=given, extra=extra, reasoning_field=field, **how
        )

    def _side_request(
        self, messages: Sequence[Message], options: Mapping[str, Any], **how: bool
    ) -> ModelRequest:
        if unknown := options.keys() - Options.__optional_keys__:
            name = min(unknown)
            raise TypeError(f"Unknown option {name!r}. {suggestion(name, Options.__optional_keys__)}")
        rest = dict(options)
        if system := rest.pop("system", None):
            messages = [Message(role=Role.SYSTEM, content=system), *messages]
        repaired = repair(messages)
        if not repaired:
            raise ConfigError("There is nothing to send: give at least one message with content.")
        return self.request(repaired, rest, None, want_raw=True, **how)

    def __repr__(self) -> str:
        return f"LLM({self.model!r}, backend={str(self.backend)!r})"
