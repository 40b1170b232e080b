"""A2A's methods, on the live session API."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, contextmanager
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.types import Task
from a2a.utils import errors
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from fastapi import Request, Response
from google.protobuf.json_format import MessageToDict

from minimal_agent import ConfigError, MinimalAgentError
from minimal_agent.errors import describe_error, log_error
from minimal_agent.plugins import off_loop
from minimal_agent.session import SessionNotFoundError
from minimal_agent_plugins.server.api import catch_up
from minimal_agent_plugins.server.live.api import OwnerHost, SessionDriver

from .parts import content_of, text_of
from .tasks import Turn, Update, session_of, task_id_for, task_ids


async def respond(host: OwnerHost, agent: str, request: Request) -> Response:
    return await JsonRpcDispatcher(Handler(host, agent), enable_v0_3_compat=True).handle_requests(request)


class Handler(RequestHandler):
    def __init__(self, host: OwnerHost, agent: str) -> None:
        self._host = host
        self._agent = agent

    @validate_request_params
    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> Task:
        validate_history_length(params.configuration)
        async with aclosing(self.on_message_send_stream(params, context)) as updates:
            task = await anext(updates)
            assert isinstance(task, Task)
            if not params.configuration.return_immediately:
                async for _ in updates:
                    pass
                async with self._turn(task.id) as turn:
                    task = await turn.read()
        return apply_history_length(task, params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Update]:
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        message = params.message
        with _explained():
            content = await off_loop(content_of, message.parts)
        extra = MessageToDict(message.metadata)
        if message.task_id:
            async with self._turn(message.task_id) as turn:
                if message.context_id not in ("", turn.live.session_id):
                    raise errors.InvalidParamsError("That task belongs to another context.")
                if not isinstance(content, str):
                    raise errors.ContentTypeNotSupportedError("Answer with text.")
                if not await turn.answer(message.message_id, extra.get("questionId"), text_of(message.parts)):
                    raise errors.UnsupportedOperationError(
                        "That task is not waiting for this answer. For a new task, leave out taskId."
                    )
                async for update in turn.follow():
                    yield update
            return
        with _explained():
            session_id = message.context_id or (await self._host.create(self._agent)).session_id
        async with self._of_context(session_id) as live:
            task_id, inbox = task_id_for(session_id, message.message_id), live.session.inbox
            if live.questions and inbox.current and not inbox.was_posted(task_id):
                raise errors.InvalidParamsError(
                    f"Task {inbox.current[-1].id} waits for input. Answer with its taskId, or cancel it."
                )
            # As an agent's, it gets a turn of its own and never joins another task's.
            await live.post(content, origin="agent", id=task_id, about=_chain(extra))
            async for update in Turn(live, task_id).follow():
                yield update

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Update]:
        async with self._turn(params.id) as turn:
            if not (turn.running or turn.waiting):
                raise errors.UnsupportedOperationError("That task has ended. Get it instead.")
            async for update in turn.follow():
                yield update

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> Task:
        validate_history_length(params)
        async with self._turn(params.id) as turn:
            return apply_history_length(await turn.read(), params)

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> Task:
        async with self._turn(params.id) as turn:
            if not await turn.cancel():
                raise errors.TaskNotCancelableError("That task has ended.")
            return await turn.read()

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        if not params.context_id or params.HasField("status_timestamp_after"):
            raise errors.UnsupportedOperationError("Tasks are listed by contextId, and not by time.")
        size = params.page_size if params.HasField("page_size") else 50
        validate_page_size(size)
        async with self._of_context(params.context_id) as live:
            ids = task_ids(live)
            if params.status:
                ids = [each for each in ids if (await Turn(live, each).read()).status.state == params.status]
            if params.page_token and params.page_token not in ids:
                raise errors.InvalidParamsError("That pageToken is not one of this list's.")
            rest = ids[ids.index(params.page_token) :] if params.page_token else ids
            return types.ListTasksResponse(
                tasks=[apply_history_length(await Turn(live, each).read(), params) for each in rest[:size]],
                next_page_token=rest[size] if len(rest) > size else "",
                page_size=size,
                total_size=len(ids),
            )

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("There is no extended card.")

    @asynccontextmanager
    async def _turn(self, task_id: str) -> AsyncIterator[Turn]:
        missing = errors.TaskNotFoundError(f"There is no task {task_id!r}.")
        async with self._open(session_of(task_id), missing) as live:
            yield Turn(live, task_id)

    def _of_context(self, context_id: str) -> AbstractAsyncContextManager[SessionDriver]:
        missing = f"There is no context {context_id!r}. Leave out contextId to start one."
        return self._open(context_id, errors.InvalidParamsError(missing))

    @asynccontextmanager
    async def _open(self, session_id: str, missing: errors.A2AError) -> AsyncIterator[SessionDriver]:
        with _explained():
            try:
                if (await self._host.locate(session_id))[0] != self._agent:
                    raise missing
                async with self._host.using(session_id) as live:
                    await catch_up(live)
                    yield live
            except SessionNotFoundError:
                raise missing from None


@contextmanager
def _explained() -> Iterator[None]:
    """Our errors as the protocol's. The SDK would send an unknown exception's text as it is."""
    try:
        yield
    except errors.A2AError:
        raise
    except MinimalAgentError as error:
        kind = errors.InvalidParamsError if isinstance(error, ConfigError) else errors.InternalError
        raise kind(str(error)) from None
    except Exception as error:
        log_error("An A2A request failed.", error)
        raise errors.InternalError(describe_error(error)) from None


def _chain(metadata: dict[str, Any]) -> dict[str, Any] | None:
    """A team's hop count crosses servers, so that two agents cannot pass a task back and forth for ever."""
    match metadata.get("chain"):
        case {"id": str(id), "hops": float(hops) | int(hops)} if len(id) <= 64 and 0 <= hops <= 1e6:
            return {"chain": {"id": id, "hops": int(hops)}}
    return None
