"""Claude on Amazon Bedrock's InvokeModel API."""

import asyncio
import re
import threading
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any
from urllib.parse import quote

from attrs import evolve

from minimal_agent import ConfigError
from minimal_agent.llm import Encoder, Endpoint, ModelRequest
from minimal_agent.plugins import off_loop
from minimal_agent_plugins.models.chat_completions.api import LOGINS, Credentials, Reply, require, unavailable

from .cloud import CloudConnection, CloudEncoder, without
from .gathered import is_streamed

_REGION_OF_ARN = re.compile(r"arn:[a-z-]+:bedrock:([a-z0-9-]+):")


class BedrockConnection(CloudConnection):
    url_variables = ("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")

    def __init__(self, endpoint: Endpoint) -> None:
        # The region may be in AWS's own files, so `prepare` completes the address. Thinking stays valid
        # from one region to another, and so belongs to this host.
        super().__init__(endpoint, "https://bedrock-runtime")
        arn = _REGION_OF_ARN.match(endpoint.model)
        self._aws = AwsCredentials(endpoint.profile, endpoint.region or (arn[1] if arn else None))
        self._signs = not (self.target.key or endpoint.key_function or "authorization" in self.target.headers)
        self._ready = False
        betas = self.headers.pop("anthropic-beta", None) or self.target.headers.get("anthropic-beta", "")
        self._betas = [name for each in betas.split(",") if (name := each.strip())]
        self.target = evolve(self.target, headers=without(self.target.headers, "anthropic-beta"))

    def base_url(self, given: str) -> str:
        return given

    def credentials(self) -> Credentials | None:
        return self._aws if self._signs else super().credentials()

    async def prepare(self) -> None:
        if not self._ready:
            require("bedrock", "botocore")
            await off_loop(import_module, ".frames", __package__)
            if not self._given_url:
                region = await off_loop(self._aws.region)
                self.target = evolve(self.target, url=f"https://bedrock-runtime.{region}.amazonaws.com")
            self._ready = True
        await super().prepare()

    def encoder(self) -> Encoder:  # type: ignore[override]
        return _BedrockEncoder(self._endpoint, self._owner, self._betas)

    async def post(self, body: bytes, request: ModelRequest) -> Reply:
        await self.prepare()
        path = f"/model/{quote(self.model, safe=':')}/invoke"
        if not is_streamed(request, self._endpoint):
            return await self._post(path, body, self.headers)
        from .frames import Frames

        reply = await (await self._open()).post(f"{path}-with-response-stream", body, self.headers)
        return Reply(self.target, Frames(self.target, reply))


class _BedrockEncoder(CloudEncoder):
    """The address says whether to stream, and betas go in the body."""

    version = "bedrock-2023-05-31"

    def __init__(self, endpoint: Endpoint, owner: Mapping[str, str], betas: Sequence[str]) -> None:
        super().__init__(endpoint, owner)
        self._betas = betas

    def encode(self, request: ModelRequest) -> list[bytes]:
        extra = without(request.extra, "stream")
        if self._betas:
            extra["anthropic_beta"] = list(dict.fromkeys([*extra.get("anthropic_beta", ()), *self._betas]))
        return super().encode(request.replace(stream=False, extra=extra))


class AwsCredentials(Credentials):
    """Signs with whatever botocore finds. It renews a role's or an SSO login's keys before they expire."""

    def __init__(self, profile: str | None, region: str | None) -> None:
        self.source = f"the AWS profile {profile!r}" if profile else "AWS's default credential chain"
        self._profile, self._region = profile, region
        self._lock = threading.Lock()
        self._keys: Any = None

    async def headers(self, url: str, headers: Mapping[str, str], body: bytes) -> Mapping[str, str]:
        return await asyncio.to_thread(self._sign, url, headers, body)

    def forget(self) -> None:
        self._keys = None

    def region(self) -> str:
        """This blocks."""
        if not self._region:
            from botocore.exceptions import BotoCoreError

            try:
                found = self._session().get_config_variable("region")
            except BotoCoreError as error:
                raise ConfigError(f"The bedrock backend cannot read {self.source}: {error}.") from None
            if not re.fullmatch(r"[a-z0-9-]+", found or ""):
                raise ConfigError("The bedrock backend has no region. Set AWS_REGION, or region under [llm].")
            self._region = str(found)
        return self._region

    def _session(self) -> Any:
        from botocore.session import Session

        return Session(profile=self._profile)

    def _current_keys(self, region: str) -> Any:
        from botocore import exceptions

        try:
            with self._lock:  # calls that start together share one look-up
                if (keys := self._keys) is None:
                    session = self._session()
                    session.set_config_variable("region", region)  # where a role is assumed
                    keys = self._keys = session.get_credentials()
            if keys is None:
                raise exceptions.NoCredentialsError
            return keys.get_frozen_credentials()
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            failure = unavailable(self.source, error, LOGINS["bedrock"])
        self.forget()  # so that a new login is picked up
        raise failure

    def _sign(self, url: str, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        region = self.region()
        # A proxy may drop `connection`.
        request = AWSRequest("POST", url, without(headers, "connection"), body)
        SigV4Auth(self._current_keys(region), "bedrock", region).add_auth(request)
        signed = {name.lower(): value for name, value in request.headers.items()}
        return {name: value for name, value in signed.items() if headers.get(name) != value}
