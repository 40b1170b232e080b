"""The connection to Temporal."""

import asyncio
from datetime import timedelta
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

from minimal_agent import ConfigError, MissingExtraError
from minimal_agent.errors import UnavailableError

from ..config import FleetConfig
from .values import SessionRef, WorkflowInput

if TYPE_CHECKING:
    from temporalio.client import Client

CALL_SECONDS = 5


class Temporal:
    lifetime: ClassVar[str] = "process"

    def __init__(self, config: FleetConfig) -> None:
        self._config = config
        self._client: Client | None = None
        self._connecting: asyncio.Task[Client] | None = None
        self.task_queue = config.task_queue

    async def client(self) -> "Client":
        if self._client is None:
            if self._connecting is None or self._connecting.done():
                self._connecting = asyncio.create_task(self._connect())
            self._client = await asyncio.shield(self._connecting)
        return self._client

    async def announce(self, ref: SessionRef) -> None:
        """Tell the session's workflow that there is mail, starting it if need be."""
        client = await self.client()
        from temporalio.service import RPCError

        from .workflow import MAIL, SESSION

        try:
            await client.start_workflow(
                SESSION,
                WorkflowInput(ref, self._config.takeover_seconds),
                id=f"{self.task_queue}/{ref.id}/{ref.key}",
                task_queue=self.task_queue,
                start_signal=MAIL,
                # A worker can die in a workflow task too.
                task_timeout=timedelta(seconds=min(10, self._config.takeover_seconds)),
                rpc_timeout=timedelta(seconds=CALL_SECONDS),
            )
        except RPCError as error:
            raise self._down(error) from error

    async def checked_client(self) -> "Client":
        """Raises `ConfigError` if the namespace does not exist, which connecting does not notice."""
        client = await self.client()
        from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
        from temporalio.service import RPCError, RPCStatusCode

        request = DescribeNamespaceRequest(namespace=client.namespace)
        try:
            await client.workflow_service.describe_namespace(request, timeout=timedelta(seconds=CALL_SECONDS))
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                raise ConfigError(
                    f"Temporal at {self._config.temporal} has no namespace {client.namespace!r}. "
                    "Create it, or correct fleet.namespace."
                ) from error
            if error.status is not RPCStatusCode.UNIMPLEMENTED:  # a proxy may leave the call out
                raise self._down(error) from error
        return client

    async def _connect(self) -> "Client":
        config, key = self._config, self._config.temporal_api_key
        assert config.temporal
        try:
            module = await asyncio.to_thread(import_module, "temporalio.client")
        except ModuleNotFoundError as error:
            raise MissingExtraError("Temporal", "fleet") from error
        try:
            async with asyncio.timeout(CALL_SECONDS):
                client: Client = await module.Client.connect(
                    config.temporal,
                    namespace=config.namespace,
                    api_key=key.get_secret_value() if key else None,
                    tls=config.temporal_tls or bool(key),
                )
        except (RuntimeError, TimeoutError) as error:
            raise self._down(error) from error
        return client

    def _down(self, error: Exception) -> UnavailableError:
        text = str(error) or "no answer"
        cause = "connection refused" if "ConnectionRefused" in text else text[:200].rstrip(".")
        return UnavailableError(f"Temporal at {self._config.temporal} cannot be used: {cause}.")
