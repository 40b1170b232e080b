"""Sources' text that stays where it was sent, so that each request begins with the one before."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..._storage.log import Log
from ..._storage.state import State
from ..._values.messages import Message, Role, TextPart
from .sources import Gathered, withdrawn

_NEAR = 16


class Told(State):
    """The blocks that the model has been sent, by their keys."""

    name = "context.told"

    def reset(self) -> None:
        self.in_prompt: dict[str, str] = {}
        self.at: dict[int, dict[str, str]] = {}
        """By the place, in the live branch, of the message that they follow."""
        self.latest: dict[str, int] = {}
        """The place of each key's last block."""

    def apply(self, data: Mapping[str, Any]) -> None:
        if "in_prompt" in data:
            self.in_prompt.update(data["in_prompt"])
            return
        place, blocks = int(data["place"]), dict(data["blocks"])
        if data.get("is_move"):
            for older in self.at.values():
                for key in blocks:
                    older.pop(key, None)
        elif max(self.at, default=place) > place:  # those messages were withdrawn
            self.at = {at: each for at, each in self.at.items() if at <= place}
            self.latest = {key: at for at in sorted(self.at) for key in self.at[at]}
        self.at.setdefault(place, {}).update(blocks)
        self.latest.update(dict.fromkeys(blocks, place))

    def moved(self) -> None:
        self.reset()

    def block(self, key: str) -> str:
        """The last that was sent, or else empty."""
        return self.at[self.latest[key]][key] if key in self.latest else self.in_prompt.get(key, "")


class Notes:
    """Journals what changed, and puts all that was journaled back into each request."""

    def __init__(self, log: Log, keys: Iterable[str]) -> None:
        """`keys` are those of the agent's sources that stay. What other sources said is left out."""
        self._log, self._keys = log, frozenset(keys)
        self._in_prompt: dict[str, str] = {}
        self._of_session: dict[str, Gathered] = {}
        self._untold: dict[str, Gathered] = {}
        self._carriers: dict[int, tuple[Message, str, Message]] = {}
        """By place: the stored message, its notes, and what is sent. Kept, so that each is encoded once."""

    def for_prompt(self, gathered: Gathered) -> str:
        """A SESSION source's first block. If it now says something else, that becomes a note."""
        key = gathered.key
        self._of_session[key] = self._untold[key] = gathered
        self._in_prompt[key] = self._log.state(Told).in_prompt.get(key, gathered.text)
        return self._in_prompt[key]

    def take(self, gathered: Gathered) -> None:
        self._untold[gathered.key] = gathered

    def begin_run(self) -> None:
        self._untold = self._of_session.copy()  # a rewind may have taken their notes away

    def untold(self) -> list[str]:
        """What `tell` could not journal, apart from the system prompt's blocks."""
        return [
            block
            for gathered in self._untold.values()
            for key, block in gathered.blocks.items()
            if gathered.key not in self._in_prompt and block != self._log.state(Told).block(key)
        ]

    def tell(self) -> None:
        """Journal the blocks that differ from those last sent."""
        if not self._untold:
            return
        live, told = self._log.live, self._log.state(Told)
        place = len(live) - 1 if live and live[-1].role is Role.TOOL else _latest_input(live)
        if place is None:
            return
        untold, self._untold = self._untold.values(), {}
        if not (told.in_prompt or told.at or any(each.text for each in untold)):
            return
        if first := {key: text for key, text in self._in_prompt.items() if told.in_prompt.get(key) != text}:
            told.record(in_prompt=first)
        if any(at >= len(live) for at in told.at):
            told.record(place=len(live) - 1, blocks={})
        changed: dict[str, str] = {}
        for gathered in untold:
            if gathered.has_failed:
                continue  # what it last said is still the best that is known
            sent = [key for key in (gathered.key, *told.latest) if _source_of(key) == gathered.key]
            gone = {key: withdrawn(told.block(key)) for key in sent if told.block(key)}
            changed |= {key: new for key, new in (gone | gathered.blocks).items() if new != told.block(key)}
        if changed:
            told.record(place=place, blocks=changed)

    def add_to(self, messages: list[Message], offset: int) -> None:
        """Put each note after its message. `offset` is the count of messages before the transcript's."""
        if not self._keys:
            return
        live, told = self._log.live, self._log.state(Told)
        indexes: dict[int, int] = {}
        found = []
        for place, blocks in told.at.items():
            text = self._text(blocks)
            if not text or place >= len(live):
                continue
            index: int | None = offset + place
            if offset + place >= len(messages) or messages[offset + place] is not live[place]:
                indexes = indexes or {id(message): at for at, message in enumerate(messages)}
                index = indexes.get(id(live[place]))
            if index is not None:
                found.append((index, place, text))
            elif messages and place == _latest_input(live):
                found.append((_input_or_start(messages, offset), place, text))
        for index, place, text in sorted(found, reverse=True):
            carrier = self._carrier(place, messages[index], text)
            if messages[index].role is Role.USER:
                messages[index] = carrier
            else:
                messages.insert(index + 1, carrier)

    def restore(self, sent: Sequence[Message]) -> bool:
        """Move the blocks that a projection cut to the user's latest message. Return whether any moved."""
        told = self._log.state(Told) if self._keys else None
        if not told or not told.latest:
            return False
        lost = {}
        for key, place in told.latest.items():
            is_whole = place in self._carriers and _is_among(self._carriers[place][2], sent, place)
            if not is_whole and _source_of(key) in self._keys and not _holds(sent, told.block(key)):
                lost[key] = told.block(key)
        latest = _latest_input(self._log.live) if lost else None
        lost = {key: block for key, block in lost.items() if told.latest[key] != latest}
        if latest is None or not lost:
            return False
        told.record(place=latest, blocks=lost, is_move=True)
        return True

    def _text(self, blocks: Mapping[str, str]) -> str:
        return "\n\n".join(block for key, block in blocks.items() if _source_of(key) in self._keys)

    def _carrier(self, place: int, message: Message, text: str) -> Message:
        known = self._carriers.get(place)
        if known is None or known[0] is not message or known[1] != text:
            base = message if message.role is Role.USER else Message(role=Role.USER, content="")
            known = self._carriers[place] = message, text, with_text(base, text)
        return known[2]


def with_text(message: Message, text: str) -> Message:
    if isinstance(message.content, list):
        return message.model_copy(update={"content": [*message.content, TextPart(text=text)]})
    return message.model_copy(update={"content": f"{message.content}\n\n{text}" if message.content else text})


def _is_among(message: Message, sent: Sequence[Message], place: int) -> bool:
    """Unless something was cut, it is close after its place in the transcript."""
    return id(message) in map(id, sent[place : place + _NEAR]) or id(message) in map(id, sent)


def _source_of(key: str) -> str:
    return key.partition("\n")[0]


def _latest_input(messages: Sequence[Message]) -> int | None:
    return next((at for at in reversed(range(len(messages))) if messages[at].role is Role.USER), None)


def _input_or_start(messages: list[Message], offset: int) -> int:
    """The index of the last user's message. Without one, that of the message before the transcript."""
    index = _latest_input(messages)
    return max(0, offset - 1) if index is None else index


def _holds(sent: Sequence[Message], block: str) -> bool:
    """Whether it is the last block of its name there, and whole."""
    opening = block.partition("\n")[0]
    texts = (message.text for message in reversed(sent) if message.role is Role.USER)
    return block in next((text for text in texts if opening in text), "")
