"""The SDK's providers. Nothing of it is imported until there is somewhere to send to."""

import atexit
import os
import threading
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BaseModel, Field

from minimal_agent import ConfigError, MissingExtraError
from minimal_agent.config import NEEDS_TRUST
from minimal_agent.plugins import off_loop
from minimal_agent_plugins._shared.log import log

if TYPE_CHECKING:
    from .sdk import Sdk

EXIT_SECONDS = 1.0


class OtelConfig(BaseModel, defer_build=True):
    endpoint: Annotated[str | None, NEEDS_TRUST] = Field(None, pattern=r"^https?://")
    protocol: Annotated[Literal["http/protobuf", "grpc"] | None, NEEDS_TRUST] = None
    headers: Annotated[dict[str, str], NEEDS_TRUST] = Field(default_factory=dict)
    content: Annotated[bool, NEEDS_TRUST] = False


class Telemetry:
    lifetime = "process"

    def __init__(self, config: OtelConfig) -> None:
        self.content = config.content
        self.sdk: Sdk | None = None
        self._config = config
        # The process's own variables, and never a workspace's .env.
        ambient = any(
            os.environ.get(f"OTEL_EXPORTER_OTLP_{kind}ENDPOINT") for kind in ("", "TRACES_", "METRICS_")
        )
        self.is_on = (
            bool(config.endpoint or ambient) and os.environ.get("OTEL_SDK_DISABLED", "").lower() != "true"
        )

    async def __aenter__(self) -> Self:
        if self.is_on and self.sdk is None:
            try:
                self.sdk = await off_loop(self._start)
            except ConfigError as error:
                if self._config.endpoint:
                    raise
                self.is_on = False  # the variable may be meant for another program
                log.warning("Telemetry is off. %s", error)
        return self

    async def __aexit__(self, *_: object) -> None:
        """The SDK's threads go on sending, and what is left goes at exit."""

    def _start(self) -> "Sdk":
        try:
            from .sdk import Sdk
        except ImportError:
            raise MissingExtraError("OpenTelemetry", "otel") from None
        sdk = Sdk(self._config.endpoint, self._config.headers, self._config.protocol)
        # Started now, since Python 3.12 starts no thread at exit.
        leaving = threading.Event()
        last = threading.Thread(target=lambda: leaving.wait() and sdk.flush(), daemon=True)
        last.start()
        atexit.register(last.join, EXIT_SECONDS)
        atexit.register(leaving.set)
        return sdk
