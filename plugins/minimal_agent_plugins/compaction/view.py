"""A plan applied to the messages of a request, with work only for what is new."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from minimal_agent import Message, Role
from minimal_agent.plugins import catch_up

from .plan import START, Plan
from .sizes import calls_text, clipped, size_of

ELIDED_SIZE = 120
REFUSED_SIZE = 400
SKILL_TOOL = "skill"
SUMMARY = "Your earlier work in this conversation was replaced by these notes. They are not a new request."
DROPPED = "Earlier messages were left out to fit the context window."


class View:
    def __init__(self, live: Sequence[Message]) -> None:
        self._live = live
        self._whole: list[Message] = []
        self.given: list[Message] = []
        self.places: list[int] = []
        self.head: list[Message] = []
        """The tasks, skills and summary, which stand for `given[:start]`."""
        self.start = 0
        self.tail: list[Message] = []
        self._totals = [0]
        self._made_for: tuple[dict[str, object], int] | None = None

    @property
    def size(self) -> int:
        return self._totals[-1]

    def size_from(self, index: int) -> int:
        return self.size - self._totals[index - self.start]

    def update(self, messages: list[Message], plan: Plan, window: int, held: int = 0) -> None:
        """The first `held` messages are not part of the view. A slice would copy the rest in every step."""
        self._whole[: len(self._whole) - len(self.given)] = messages[:held]
        same = catch_up(self._whole, messages) - held
        self.given[same:] = messages[held + same :]
        del self.places[same:]
        self._place(same)
        made_for = vars(plan) | {"tasks": ()}, window  # every run notes its task, which changes no message
        if same < self.start or self._made_for != made_for or self.end_of(plan.cut) != self.start:
            self._made_for = made_for
            same = self.start = self.end_of(plan.cut)
            self.head = self._head(plan, window) if self.start else []
            self._totals = [sum(map(size_of, self.head))]
        del self.tail[same - self.start :], self._totals[same - self.start + 1 :]
        for index in range(same, len(self.given)):
            self.tail.append(self._shown(index, plan, window))
            self._totals.append(self.size + size_of(self.tail[-1]))

    def end_of(self, place: int) -> int:
        """The index after a place's reply and its results."""
        end = bisect_right(self.places, place)
        while end and self.given[end - 1].role not in (Role.ASSISTANT, Role.TOOL):
            end -= 1
        return end

    def at(self, place: int) -> range:
        return range(bisect_left(self.places, place), bisect_right(self.places, place))

    def input_at(self, place: int) -> list[int]:
        return [i for i in self.at(place) if self.given[i].role in (Role.USER, Role.SYSTEM)]

    def _place(self, first: int) -> None:
        """An earlier projection may have dropped or copied replies, so they are matched from the end."""
        place, live = self.places[-1] if self.places else START, self._live
        stored = [at for at in range(place + 1, len(live)) if live[at].role is Role.ASSISTANT]
        known = {key: n for n, at in enumerate(stored) for key in _keys(live[at])}
        found: dict[int, int] = {}
        cursor = len(stored)
        for index in reversed(range(first, len(self.given))):
            if self.given[index].role is Role.ASSISTANT:
                matches = (known[key] for key in _keys(self.given[index]) if known.get(key, cursor) < cursor)
                if (cursor := next(matches, cursor - 1)) >= 0:
                    found[index] = stored[cursor]
        for index in range(first, len(self.given)):
            self.places.append(place := found.get(index, place))

    def _shown(self, index: int, plan: Plan, window: int) -> Message:
        message, place = self.given[index], self.places[index]
        if message.role is Role.TOOL:
            if place <= plan.elided and not self._skill(index):
                return clipped(message, ELIDED_SIZE)
            if plan.clipped and plan.clipped[0] == place:
                return clipped(message, plan.clipped[1])
        for at, count, too_small in plan.refused:
            if at == place and window <= too_small and index in self.input_at(place)[:count]:
                return clipped(message, REFUSED_SIZE)
        return message

    def _skill(self, index: int) -> str | None:
        """The call, if this result is a loaded skill."""
        reply, result = self.given[self.at(self.places[index])[0]], self.given[index]
        calls = [c for c in reply.tool_calls or () if c.id == result.tool_call_id and c.name == SKILL_TOOL]
        return calls_text(reply.model_copy(update={"tool_calls": calls})) if calls else None

    def _head(self, plan: Plan, window: int) -> list[Message]:
        head = []
        for place, limit in plan.pins:
            indexes = [index for index in self.input_at(place) if index < self.start]
            shown = [self._shown(index, plan, window) for index in indexes]
            head += [clipped(each, limit // len(shown)) if limit else each for each in shown]
        results = (i for i in range(self.start) if self.given[i].role is Role.TOOL)
        skills = {call: self.given[i].text for i in results if (call := self._skill(i))}
        notes, room = [], plan.skills
        for call, text in reversed(skills.items()):
            fits = len(text) <= room
            room -= len(text) * fits
            notes.append(_block("skill", f"{call}\n{text if fits else 'Load it again if you need it.'}"))
        notes.append(f"{SUMMARY}\n{_block('summary', plan.summary)}" if plan.summary else DROPPED)
        return [*head, Message(role=Role.USER, content="\n\n".join(notes))]


def _keys(reply: Message) -> tuple[object, ...]:
    return id(reply), reply.tool_calls[0].id if reply.tool_calls else ("text", reply.text)


def _block(tag: str, text: str) -> str:
    return f"<{tag}>\n{text.replace(f'</{tag}>', f'&lt;/{tag}>')}\n</{tag}>"
