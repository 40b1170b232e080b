"""Claude on Google Cloud's Vertex AI."""

import asyncio
import re
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from minimal_agent import ConfigError
from minimal_agent.llm import AuthenticationError, Encoder, Endpoint, ModelRequest, UnreachableError
from minimal_agent_plugins.models.chat_completions.api import Credentials, Reply, require

from .cloud import CloudConnection, CloudEncoder
from .gathered import StreamsLongReplies, is_streamed

_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
_FIX = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
_OAUTH_CODE = re.compile(r"invalid_(grant|client|scope|request)|unauthorized_client|access_denied")
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class VertexConnection(CloudConnection):
    url_variables = ("ANTHROPIC_VERTEX_BASE_URL",)

    def __init__(self, endpoint: Endpoint) -> None:
        self.region = endpoint.region or "global"
        host = _HOSTS.get(self.region, f"{self.region}-aiplatform")
        super().__init__(endpoint, f"https://{host}.googleapis.com/v1")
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
        raise AuthenticationError(f"{self.source} cannot be had: {cause}. {_FIX}")

    def _headers(self) -> dict[str, str]:
        with self._lock:  # calls that start together share one renewal
            credentials = self._find()[0]
            if not credentials.valid:
                self._renew(credentials)
            return {"authorization": f"Bearer {credentials.token}"}

    def _renew(self, credentials: Any) -> None:
        """The library's own words are left out, since they may hold what was being exchanged."""
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

        try:
            credentials.refresh(Request())
            return
        except GoogleAuthError as error:
            passing = isinstance(error, TransportError) or error.retryable
            code = _OAUTH_CODE.search(str(error))
        self.forget()  # so that a new login is picked up
        if passing:
            raise UnreachableError(f"No token came from {self.source}. Check the network.")
        raise AuthenticationError(
            f"No token came from {self.source}{f' ({code[0]})' if code else ''}. {_FIX}"
        )
