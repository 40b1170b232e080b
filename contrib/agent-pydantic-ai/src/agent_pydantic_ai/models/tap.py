"""Holding a request at the last step of the vendor's client, until its bytes are on the record."""

import asyncio
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from minimal_agent import ConfigError
from minimal_agent.config import SECRET_NAME

_DEPTH = 3
"""How far inside a vendor's client its HTTP client may lie."""


@dataclass
class Leaving:
    """A request that waits for `permit`."""

    body: bytes
    permit: Future[None]


@dataclass
class Tap:
    """One attempt's end of the hooks. A client may serve many at once, and its owner's calls too."""

    queue: asyncio.Queue[Any] = field(default_factory=asyncio.Queue)
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    secrets: set[str] = field(default_factory=set, repr=False)
    permits: list[Future[None]] = field(default_factory=list)
    is_closed: bool = False

    def hold(self, body: bytes, headers: Mapping[str, str | bytes]) -> Future[None]:
        """Any thread may call this."""
        for name, value in headers.items():
            if name.lower() == "authorization" or SECRET_NAME.search(name.replace("-", "_")):
                text = value.decode() if isinstance(value, bytes) else value
                self.secrets.add(text.removeprefix("Bearer "))
        permit: Future[None] = Future()
        self.permits.append(permit)
        if self.is_closed:
            permit.cancel()
        else:
            self.loop.call_soon_threadsafe(self.queue.put_nowait, Leaving(body, permit))
        return permit

    def close(self) -> None:
        """What has not left yet never will."""
        self.is_closed = True
        for permit in self.permits:
            permit.cancel()


current: ContextVar[Tap | None] = ContextVar("agent_pydantic_ai_tap", default=None)


def attach(model: Model) -> Literal["httpx", "botocore"] | None:
    """Hook the model's client, and say of which kind it is. Repeats change nothing."""
    while isinstance(model, WrapperModel):
        model = model.wrapped
    if isinstance(model, FallbackModel):
        raise ConfigError(
            "A FallbackModel hides which model is to be paid. Use as_llm(first, fallbacks=[as_llm(second)])."
        )
    client: Any = getattr(model, "client", None)
    if _is_from(client, "botocore"):
        for operation in ("Converse", "ConverseStream"):
            for event, hook in (("before-send", _before_botocore_sends), ("needs-retry", _no_retry)):
                name = f"{event}.bedrock-runtime.{operation}"
                client.meta.events.register_first(name, hook, unique_id=f"minimal-agent.{name}")
        return "botocore"
    if _is_from(client, "google.genai") and client._api_client._use_aiohttp():
        raise ConfigError(
            "This Google client sends through aiohttp, where its requests cannot be recorded. Let the "
            "provider make the client, or give it HttpOptions(httpx_async_client=...)."
        )
    found = list(_http_clients(client, _DEPTH))
    for each in found:
        if _before_httpx_sends not in each.event_hooks["request"]:
            each.event_hooks["request"].append(_before_httpx_sends)
    return "httpx" if found else None


def _is_from(value: object, package: str) -> bool:
    return type(value).__module__.startswith(package + ".")


def _http_clients(value: Any, depth: int) -> Iterator[Any]:
    """Known by their shape, since vendors use both httpx and httpx2."""
    if hasattr(type(value), "event_hooks") and hasattr(type(value), "aclose"):
        yield value
    elif depth:
        for inner in list(getattr(value, "__dict__", {}).values()):
            yield from _http_clients(inner, depth - 1)


async def _before_httpx_sends(request: Any) -> None:
    tap = current.get()
    if tap is None or request.method != "POST":
        return
    body = await request.aread()
    if request.url.path.endswith("/token"):  # a sign-in through the same client, with a secret for a body
        return
    # A pooled socket would outlive its event loop, and each `ask_sync` has a new one.
    request.headers["connection"] = "close"
    await asyncio.wrap_future(tap.hold(body, request.headers))


def _before_botocore_sends(request: Any, **_: object) -> None:
    if tap := current.get():
        tap.hold(request.body, request.headers).result()


def _no_retry(**_: object) -> bool | None:
    return False if current.get() else None
