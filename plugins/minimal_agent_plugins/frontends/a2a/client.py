"""One task for a remote agent."""

import asyncio
from contextlib import suppress
from hashlib import sha256
from uuid import uuid4

import httpx
from a2a import types
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.types import TaskState
from a2a.utils.errors import A2AError
from google.protobuf.json_format import MessageToDict, ParseError
from yarl import URL

from minimal_agent.plugins import off_loop
from minimal_agent.session import Answer, Question
from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.fencing import fence
from minimal_agent_plugins.team.api import Request

from .config import Remote
from .parts import text_of
from .tasks import ACTIVE, UNFINISHED

MAX_TEXT = 1_000_000
CONNECT_SECONDS = 10
CANCEL_SECONDS = 3
POLL_SECONDS = 1
ALIVE_SECONDS = 0.25


class RemoteTask:
    def __init__(self, name: str, remote: Remote, request: Request) -> None:
        self._who = f"the remote agent {name}"
        self._url = str(remote.url).removesuffix(".well-known/agent-card.json").rstrip("/")
        self._headers = {"authorization": f"Bearer {remote.token}"} if remote.token else {}
        self._request = request
        self._key = sha256(f"{name} {self._url} {request.conversation}".encode()).hexdigest()[:32]
        self._task_id = self._context_id = ""
        self._status = types.TaskStatus()
        self._artifacts: dict[str, str] = {}

    async def run(self) -> str:
        # No limit on reading: the team's clock times a silent task out.
        timeout = httpx.Timeout(CONNECT_SECONDS, read=None)
        try:
            http = await off_loop(lambda: httpx.AsyncClient(headers=self._headers, timeout=timeout))
            async with http:
                client = await self._connect(http)
                try:
                    return await self._converse(client)
                finally:
                    await self._cancel_if_open(client)
        except (A2AError, httpx.HTTPError, ParseError, ValueError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, httpx.HTTPStatusError) and cause.response.status_code in (401, 403):
                raise self._error("refused access. Check its token in [a2a.agents].") from error
            what = "cannot be reached" if isinstance(cause, httpx.TransportError) else "gave an error"
            maybe = " Part of the task may have been done." if self._task_id else ""
            raise self._error(f"{what}.{maybe}", str(error)[:2000]) from error

    async def _cancel_if_open(self, client: Client) -> None:
        if self._task_id and self._status.state in (*UNFINISHED, TaskState.TASK_STATE_AUTH_REQUIRED):
            with suppress(Exception):
                async with asyncio.timeout(CANCEL_SECONDS):
                    await client.cancel_task(types.CancelTaskRequest(id=self._task_id))

    async def _connect(self, http: httpx.AsyncClient) -> Client:
        card = await A2ACardResolver(http, self._url).get_agent_card(http_kwargs={"timeout": CONNECT_SECONDS})
        # The user trusted this address with the token and the task, and no other that a card may name.
        here = [each for each in card.supported_interfaces if _origin(each.url) == _origin(self._url)]
        if not here:
            named = ", ".join(each.url for each in card.supported_interfaces)
            raise self._error(
                "has a card that points to another address. If you trust it, set url to it.", named[:2000]
            )
        card.ClearField("supported_interfaces")
        card.supported_interfaces.extend(here)
        config = ClientConfig(
            httpx_client=http, polling=True, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"]
        )
        return ClientFactory(config).create(card)

    async def _converse(self, client: Client) -> str:
        request = self._request
        kept = await off_loop(lambda: request.session.state_dir / f"a2a-context-{self._key}")
        with suppress(FileNotFoundError):
            self._context_id = await off_loop(kept.read_text, "utf-8")
        await self._send(client, request.text, {"chain": {"id": request.chain_id, "hops": request.hops}})
        if request.conversation != request.task_id:
            await off_loop(kept.write_text, self._context_id, "utf-8")
        while self._status.state in UNFINISHED:
            if self._status.state in ACTIVE:  # it does not stream, or its stream ended early
                await asyncio.sleep(POLL_SECONDS)
                self._take(await client.get_task(types.GetTaskRequest(id=self._task_id)))
            else:
                await self._pass_question_on(client)
        said = text_of(self._status.message.parts)
        answer = "\n\n".join(filter(None, self._artifacts.values()))
        if self._status.state != TaskState.TASK_STATE_COMPLETED:
            state = TaskState.Name(self._status.state).removeprefix("TASK_STATE_").lower()
            raise self._error(f"left the task as {state}.", f"{answer}\n{said}".strip())
        return fence(answer or said or "(no answer)", self._who)

    async def _pass_question_on(self, client: Client) -> None:
        text, about = text_of(self._status.message.parts), MessageToDict(self._status.message.metadata)
        choices = about.get("choices")
        question = Question(
            f"From {self._who}:\n{text}",
            [str(each) for each in choices] if isinstance(choices, list) else (),
            other=about.get("other") is True,
        )
        answer = await self._ask(question)
        if answer.text is None:
            raise self._error(f"asked this, but {answer.reason}, so its task is cancelled.", text)
        await self._send(client, answer.text, {key: about[key] for key in about.keys() & {"questionId"}})

    async def _ask(self, question: Question) -> Answer:
        session = self._request.session
        if not session.live:
            return Answer(None, "nobody is attached to answer")
        asking = asyncio.create_task(session.root.questions.ask(question))
        try:
            while not asking.done():
                self._request.progress()  # waiting for a person is no stall
                await asyncio.wait([asking], timeout=ALIVE_SECONDS)
            return asking.result()
        finally:
            asking.cancel()

    async def _send(self, client: Client, text: str, metadata: dict[str, object]) -> None:
        message = types.Message(
            message_id=str(uuid4()),
            role=types.Role.ROLE_USER,
            task_id=self._task_id,
            context_id=self._context_id,
            parts=[types.Part(text=text)],
            metadata=metadata,
        )
        async for event in client.send_message(types.SendMessageRequest(message=message)):
            self._request.progress()
            if event.HasField("task"):
                self._take(event.task)
            elif event.HasField("message"):
                self._context_id = event.message.context_id
                self._status = types.TaskStatus(state=TaskState.TASK_STATE_COMPLETED, message=event.message)
            elif event.HasField("status_update"):
                update = event.status_update
                self._task_id, self._context_id = update.task_id, update.context_id
                self._status = update.status
                if update.status.state == TaskState.TASK_STATE_INPUT_REQUIRED:
                    break  # some servers keep the stream open
            elif event.HasField("artifact_update"):
                self._add(event.artifact_update.artifact, event.artifact_update.append)

    def _take(self, task: types.Task) -> None:
        if task.status != self._status:
            self._request.progress()
        self._task_id, self._context_id, self._status = task.id, task.context_id, task.status
        for artifact in task.artifacts:
            self._add(artifact, False)

    def _add(self, artifact: types.Artifact, append: bool) -> None:
        before = self._artifacts.get(artifact.artifact_id, "") if append else ""
        self._artifacts[artifact.artifact_id] = before + text_of(artifact.parts, "")
        if sum(map(len, self._artifacts.values())) > MAX_TEXT:
            raise self._error(f"sent more than {MAX_TEXT:,} characters.")

    def _error(self, what: str, theirs: str = "") -> ToolError:
        quoted = f"\n{fence(theirs, self._who)}" if theirs else ""
        return ToolError(f"At {self._url}, {self._who} {what}{quoted}")


def _origin(address: str) -> tuple[str, str | None, int | None]:
    url = URL(address)
    return url.scheme, url.host, url.port
