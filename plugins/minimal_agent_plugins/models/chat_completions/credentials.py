"""Credentials that are fetched or signed for each attempt."""

import asyncio
import inspect
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from importlib.util import find_spec
from typing import Any, TypeVar

from minimal_agent import ConfigError
from minimal_agent.llm import CredentialError, LLMError
from minimal_agent_plugins._shared.secret_names import is_secret_parameter
from minimal_agent_plugins.models.key_command import KeyCommand

from .backends import Target
from .token_errors import unavailable

T = TypeVar("T")

_TOKEN = re.compile(r"[!-~]+")
_REMEMBERED = 4096


class Credentials(ABC):
    source: str
    """Where they come from, as an error should say it."""

    @abstractmethod
    async def headers(self, url: str, headers: Mapping[str, str], body: bytes) -> Mapping[str, str]:
        """What to add to one attempt, under lower-case names. Do blocking work in a thread."""

    def forget(self) -> None:  # noqa: B027
        """The server refused the last ones, so drop any that are kept."""


class KeyFunction(Credentials):
    """`api_key=function`. It is called for each attempt, so any caching is its own."""

    def __init__(self, function: Callable[[], str | Awaitable[str]], header: str | None = None) -> None:
        self.source = f"the api_key function {getattr(function, '__name__', type(function).__name__)}"
        if isinstance(function, KeyCommand):
            self.source = function.source
        self._function = function
        self._header = header

    async def key(self) -> str:
        # Not `off_loop`: a function that hangs must not outlast the timeout, or a cancelled run.
        function = self._function
        key = function() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(function)
        if inspect.isawaitable(key):
            key = await key
        if not isinstance(key, str) or not _TOKEN.fullmatch(key.strip()):
            raise CredentialError(f"No key came from {self.source}. Return a string: one word of ASCII.")
        return key.strip()

    async def headers(self, url: str, headers: Mapping[str, str], body: bytes) -> Mapping[str, str]:
        key = await self.key()
        return {"authorization": f"Bearer {key}", **({self._header: key} if self._header else {})}

    def forget(self) -> None:
        if isinstance(self._function, KeyCommand):
            self._function.forget()


class EntraID(KeyFunction):
    """Tokens from azure-identity, which keeps each until it is about to expire."""

    def __init__(self, scope: str) -> None:
        require("azure", "azure", "azure.identity")
        super().__init__(self._token)
        self.source = "Entra ID (DefaultAzureCredential)"
        self._scope = scope
        self._provider: Callable[[], str] | None = None
        self._status: int | None = None

    def _token(self) -> str:
        from azure.core.exceptions import ClientAuthenticationError
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        self._status = None
        try:
            provider = self._provider = self._provider or get_bearer_token_provider(
                DefaultAzureCredential(raw_response_hook=self._note_status), self._scope
            )
            return provider()
        except ClientAuthenticationError as error:
            login = "Run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET."
            failure = unavailable(self.source, error, login, self._status)
        raise failure

    def _note_status(self, exchange: Any) -> None:
        """The library's error drops it. A look for a managed identity fails wherever there is none."""
        status = exchange.http_response.status_code
        if "Metadata" not in exchange.http_request.headers:
            self._status = status if status >= 400 else None

    def forget(self) -> None:
        self._provider = None


def require(extra: str, *modules: str) -> None:
    """Name a package before the modules inside it."""
    if not all(map(find_spec, modules)):
        raise ConfigError(f"Signing in needs {modules[-1]}. Run: pip install 'minimal-agent[{extra}]'")


async def fetched(source: str, fetching: Awaitable[T], timeout: float) -> T:
    """The credential, or an error that names its source."""
    try:
        async with asyncio.timeout(timeout):
            return await fetching
    except (LLMError, ConfigError):
        raise
    except Exception as error:
        failure = unavailable(source, error)
    raise failure


class Masked:
    """Keeps the latest credentials among a target's secrets, since a server's error may repeat them."""

    def __init__(self, target: Target) -> None:
        self._secrets = target.secrets
        self._added: deque[str] = deque()

    def add(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            secret = value.rpartition(" ")[2]
            if secret and secret not in self._secrets and is_secret_parameter(name):
                self._secrets.add(secret)
                self._added.append(secret)
        while len(self._added) > _REMEMBERED:
            self._secrets.discard(self._added.popleft())
