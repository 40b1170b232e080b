"""A conversation, and what the model sees of it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..._values.events import MessageAdded
from ..._values.messages import Message, Role
from ..session.bus import Bus
from .notes import Notes, with_text
from .sources import (
    STAYS,
    ContextSource,
    Placement,
    by_key,
    fields_of,
    gather_blocks,
    gather_prompt,
    placement_of,
)
from .store import MessageStore

if TYPE_CHECKING:
    from ..session.scope import Scope
    from ..session.view import SessionView
    from ..spec import AgentSpec

SNAPSHOT_NOTE = "The following was gathered when the session started, and may have changed since."


class Context:
    """Override `project` to choose what is sent, `add` to change what is kept, or `assemble` to await."""

    def __init__(
        self,
        *,
        behavior_prompt: str | None = None,
        scope: "Scope | None" = None,
        context_sources: Sequence[ContextSource] | None = None,
        workspace_root: Path | str | None = None,
        session: "SessionView | None" = None,
    ) -> None:
        from ..session.scope import NullScope

        self._scope = scope or (session._scope if session else NullScope())
        if workspace_root:
            self._scope.workspace_root = Path(workspace_root).resolve()
        self._scope.context = self
        self._session = self._scope.view
        self._store = MessageStore(self._scope.log)
        self._set_up_by: AgentSpec | None = None
        """The agent whose prompt and sources it has, unless the caller gave them."""
        # These are mangled, so that they cannot clash with a subclass's own attributes.
        self.__diverted: list[Message] | None = None
        self.__anchor: tuple[int, Message, Message] | None = None
        self.__run_text: str | None = None
        self.__run_start = 0
        self.__behavior: str | None = None
        self.__prompted_by: AgentSpec | None = None
        self._set_prompt(behavior_prompt)
        self._set_sources(context_sources or ())

    @property
    def store(self) -> MessageStore:
        return self._store

    @property
    def scope(self) -> "Scope":
        return self._scope

    @property
    def session(self) -> "SessionView":
        return self._session

    @property
    def events(self) -> Bus:
        return self._scope.bus

    @property
    def system_prompt(self) -> str | None:
        """It gains the SESSION sources' blocks at the first call."""
        return self.__system[0].text if self.__system else None

    def add(self, msg: Message) -> None:
        """Every message enters the conversation here."""
        if not isinstance(msg, Message):
            raise TypeError(f"Context.add takes a Message, not {type(msg).__name__}.")
        if self.__diverted is not None:
            self.__diverted.append(msg)
            return
        msg = self._stored_form(msg)
        with self._scope.log.writing():
            if msg.role is not Role.TOOL:
                self._make_way()
            self._keep(msg)

    def project(self) -> list[Message]:
        """The stored messages that the model sees. It must not change the store."""
        return self._store.messages

    def get_messages(self) -> list[Message]:
        """The system prompt and the projection, with no I/O and nothing injected."""
        return [*self.__system, *(self._scope.log.live if _is_ours(self.project) else self.project())]

    async def assemble(self) -> list[Message]:
        """The messages of the next call."""
        agent = self._set_up_by
        if agent and callable(agent.prompt) and self.__prompted_by is not agent and self._scope.run:
            self.__behavior, self.__prompted_by = await gather_prompt(agent.prompt, self._scope), agent
            self.__system = _system([self.__behavior, *self.__session_blocks])
        if self.__sources[Placement.SESSION]:
            await self.__build_system_prompt()
        if self.__run_text is None:
            self.__run_text = await self.__gather(self.__sources[Placement.RUN])
        elif self.__again_after:
            await self.__gather(self.__due_again())
        each_call = self.__sources[Placement.CALL]
        call_text = await self.__gather(each_call) if each_call else ""
        messages = self.get_messages()
        if self._scope.run:  # a look from outside a run writes nothing
            self.__notes.tell()
        self.__notes.add_to(messages, len(self.__system))
        if run_text := "\n\n".join(filter(None, [*self.__notes.untold(), self.__run_text])):
            self.__inject(messages, run_text)
        if call_text and messages and messages[-1].role is Role.USER:
            messages[-1] = with_text(messages[-1], call_text)
        elif call_text:
            messages.append(Message(role=Role.USER, content=call_text))
        return messages

    async def aclose(self) -> None:
        """Close what the plugins keep open for this conversation. A later run opens it again."""
        await self._scope.aclose()

    def _set_prompt(self, prompt: str | None) -> None:
        self.__behavior, self.__prompted_by = prompt, None
        self.__session_blocks: Sequence[str | None] = ()
        self.__system = _system([prompt])

    def _set_sources(self, sources: Sequence[ContextSource]) -> None:
        keyed = by_key(self._scope.tape.as_recorded(sources) if self._scope.tape else sources)
        self.__sources: dict[Placement, dict[str, ContextSource]] = {place: {} for place in Placement}
        for key, each in keyed.items():
            self.__sources[placement_of(each)][key] = each
        staying = [key for key in keyed if key.startswith(STAYS)]
        self.__notes = Notes(self._scope.log, staying)
        self.__again_after = {
            key: tools
            for key in staying
            if key in self.__sources[Placement.RUN] and (tools := fields_of(keyed[key]).again_after)
        }

    def _begin_run(self) -> None:
        self.__run_text = self.__anchor = self.__prompted_by = None
        self.__run_start = len(self._scope.log.lines)
        self.__notes.begin_run()

    def _restore_notes(self, sent: Sequence[Message]) -> bool:
        """Whether a projection cut text that the model must have, so that the request is to be made again."""
        return self.__notes.restore(sent)

    def _awaits_first_reply(self) -> bool:
        """Whether the run's next reply is the first to a user's message."""
        log = self._scope.log
        return all(
            line and line.role is Role.USER for line in (*log.live[-1:], *log.lines[self.__run_start :])
        )

    def _admit(self, message: Message) -> list[Message]:
        """What `add` and its overrides make of a message, held back from the transcript for now."""
        return list(map(self._stored_form, self._filter(message)))

    def _filter(self, message: Message) -> list[Message]:
        """What the overrides alone make of it. This writes nothing."""
        if _is_ours(self.add):
            return [message]
        admitted: list[Message] = []
        self.__diverted = admitted
        try:
            self.add(message)
        finally:
            self.__diverted = None
        # A provider's own copy of the reasoning would keep what an override took out.
        return [
            each.model_copy(update={"opaque": None})
            if each.opaque and each.reasoning != message.reasoning
            else each
            for each in admitted
        ]

    def _stored_form(self, message: Message) -> Message:
        """With what the plugins store in place of its parts."""
        parts = message.content
        if not isinstance(parts, list):
            return message
        for keep in self._scope.steps_at("keep_part"):
            parts = list(map(keep, parts))
        return message if parts == message.content else message.model_copy(update={"content": parts})

    def _make_way(self) -> None:
        from ..loop.recovery import before_new_message

        before_new_message(self)

    def _keep(self, message: Message) -> None:
        """Store a message that has been through `add`."""
        self._scope.bus.emit(MessageAdded(self._scope.log.append(message), message))

    async def __gather(self, sources: Mapping[str, ContextSource]) -> str:
        """The text of those that do not stay. The notes take the rest."""
        texts = []
        for gathered in await gather_blocks(sources, self._scope) if sources else ():
            if gathered.stays:
                self.__notes.take(gathered)
            elif gathered.blocks:
                texts.append(gathered.text)
        return "\n\n".join(texts)

    def __due_again(self) -> dict[str, ContextSource]:
        """The sources that wait for a tool that the last reply called."""
        reply = next((each for each in reversed(self._scope.log.live) if each.role is Role.ASSISTANT), None)
        called = {call.name for call in reply.tool_calls or ()} if reply else set()
        sources = self.__sources[Placement.RUN]
        return {
            key: sources[key] for key, tools in self.__again_after.items() if not called.isdisjoint(tools)
        }

    async def __build_system_prompt(self) -> None:
        tagged: list[str] = []
        rest: list[str] = []
        for gathered in await gather_blocks(self.__sources[Placement.SESSION], self._scope):
            if text := self.__notes.for_prompt(gathered) if gathered.stays else gathered.text:
                (tagged if fields_of(gathered.source).tag else rest).append(text)
        self.__session_blocks = [*tagged, SNAPSHOT_NOTE if rest else None, *rest]
        self.__system = _system([self.__behavior, *self.__session_blocks])
        self.__sources[Placement.SESSION] = {}

    def __inject(self, messages: list[Message], text: str) -> None:
        # The text stays on one message for the whole run, so that each request extends the last.
        if self.__anchor:
            index, original, merged = self.__anchor
            if index >= len(messages) or messages[index] is not original:
                index = next((i for i, message in enumerate(messages) if message is original), -1)
            if index >= 0:
                messages[index] = merged
                self.__anchor = index, original, merged
                return
        index = next((i for i in reversed(range(len(messages))) if messages[i].role is Role.USER), -1)
        if index < 0:
            messages.insert(len(self.__system), Message(role=Role.USER, content=text))
            return
        self.__anchor = index, messages[index], with_text(messages[index], text)
        messages[index] = self.__anchor[2]


_OURS = (Context.add, Context.project)


def _is_ours(method: object) -> bool:
    """Whether nothing overrides it."""
    return getattr(method, "__func__", None) in _OURS


def _system(parts: Sequence[str | None]) -> list[Message]:
    text = "\n\n".join(filter(None, parts))
    return [Message(role=Role.SYSTEM, content=text)] if text else []
