"""Claude on Google Cloud's Vertex AI."""

import asyncio
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from minimal_agent import ConfigError
from minimal_agent.llm import CredentialError, Encoder, Endpoint, ModelRequest
from minimal_agent_plugins.models.chat_completions.api import (
    LOGINS,
    Credentials,
    Reply,
    require,
    unavailable,
    vertex_url,
)

from .cloud import CloudConnection, CloudEncoder
from .gathered import StreamsLongReplies, is_streamed

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class VertexConnection(CloudConnection):
    url_variables = ("ANTHROPIC_VERTEX_BASE_URL",)

    def __init__(self, endpoint: Endpoint) -> None:
        self.region = endpoint.region or "global"
        super().__init__(endpoint, vertex_url(self.region))
        has_own = self.target.key or endpoint.key_function or "authorization" in self.target.headers
        self._google = None if has_own else GoogleCredentials()

    def credentials(self) -> Credentials | None:
        return self._google or super().credentials()

    def encoder(self) -> Encoder:  # type: ignore[override]
        return StreamsLongReplies(_VertexEncoder(self._endpoint, self._owner), self._endpoint)

    async def post(self, body: bytes, request: ModelRequest) -> Reply:
        project = self._endpoint.project or (self._google and await asyncio.to_thread(self._google.project))
        if not project:
            raise ConfigError(
                "The vertex backend has no project. Set GOOGLE_CLOUD_PROJECT, or project under [llm]."
            )
        method = "streamRawPredict" if is_streamed(request, self._endpoint) else "rawPredict"
        place = f"/projects/{quote(project, safe=':')}/locations/{self.region}"
        model = quote(self.model, safe="@")
        return await self._post(f"{place}/publishers/anthropic/models/{model}:{method}", body, self.headers)


class _VertexEncoder(CloudEncoder):
    version = "vertex-2023-10-16"


class GoogleCredentials(Credentials):
    """google-auth's application default credentials. It renews a token shortly before that expires."""

    source = "Google's application default credentials"

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._found: tuple[Any, str | None] | None = None

    async def headers(self, url: str, headers: Mapping[str, str], body: bytes) -> Mapping[str, str]:
        return await asyncio.to_thread(self._headers)

    def forget(self) -> None:
        self._found = None

    def project(self) -> str | None:
        """This blocks."""
        with self._lock:
            return self._find()[1]

    def _find(self) -> tuple[Any, str | None]:
        if found := self._found:
            return found
        require("vertex", "google", "requests", "google.auth")
        import google.auth
        from google.auth.exceptions import GoogleAuthError

        try:
            found = self._found = google.auth.default(scopes=[_SCOPE])
        except GoogleAuthError as error:
            # Only the first argument: a later one may hold what was read from the file.
            cause = str(error.args[0]).rstrip(".")
        else:
            return found
        raise CredentialError(f"{self.source} cannot be had: {cause}. {LOGINS['vertex']}")

    def _headers(self) -> dict[str, str]:
        with self._lock:  # calls that start together share one renewal
            credentials = self._find()[0]
            if not credentials.valid:
                self._renew(credentials)
            return {"authorization": f"Bearer {credentials.token}"}

    def _renew(self, credentials: Any) -> None:
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

        send, status = Request(), None

        def request(*args: Any, **options: Any) -> Any:
            nonlocal status  # the library's errors drop it
            status = None
            response = send(*args, **options)
            status = response.status if response.status >= 400 else None
            return response

        try:
            credentials.refresh(request)
            return
        except GoogleAuthError as error:
            failure = unavailable(self.source, error, LOGINS["vertex"], status)
        self.forget()  # so that a new login is picked up
        raise failure
