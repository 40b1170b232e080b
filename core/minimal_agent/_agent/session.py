"""One recorded conversation."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from .._engine.session.history import History
from .._engine.session.inbox import Inbox
from .._engine.session.questions import Questions
from .._engine.session.root import RootScope
from .._plugins.needs import Need
from .._storage.meta import SessionMeta
from .._values.replies import Usage

if TYPE_CHECKING:
    from .._engine.context.context import Context

T = TypeVar("T")


class Session:
    def __init__(self, scope: RootScope, context: "Context") -> None:
        self.scope = scope
        self.context = context

    @property
    def meta(self) -> SessionMeta:
        return self.scope.meta

    @property
    def session_id(self) -> str:
        return self.meta.session_id

    @property
    def session_dir(self) -> Path:
        return self.scope.writer.records.directory

    @property
    def model(self) -> str:
        return self.meta.model

    @property
    def backend(self) -> str:
        return self.meta.backend

    @property
    def created_at(self) -> datetime:
        return self.meta.created_at

    @property
    def updated_at(self) -> datetime:
        return self.meta.updated_at

    @property
    def workspace_root(self) -> str | None:
        return self.meta.workspace_root

    @property
    def usage(self) -> Usage | None:
        """Of every run and sub-agent so far."""
        return self.scope.usage or self.meta.usage

    @property
    def questions(self) -> Questions:
        return self.scope.questions

    @property
    def inbox(self) -> Inbox:
        return self.scope.inbox

    @property
    def history(self) -> History:
        return self.scope.history

    async def provide(self, kind: type[T]) -> T | None:
        """The session's instance of a plugin's service, if a selected plugin has it."""
        services = await self.scope.wiring.provide([Need("it", kind, optional=True)], kind)
        return services.get("it")

    async def aclose(self) -> None:
        await self.scope.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
