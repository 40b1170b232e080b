"""What to try after a rejection, least loss first. Only the provider can say which one works."""

import re
from collections.abc import AsyncIterator, Iterable, Sequence

from minimal_agent import ConfigError, Message, Role
from minimal_agent.llm import BadRequestError, ContentPart, ContextOverflowError, ImagePart
from minimal_agent.plugins import off_loop
from minimal_agent.session import Blobs
from minimal_agent_plugins.context.media.api import fit_image, load_media

from .changes import Action, Change
from .items import Item
from .projection import CLIPPED_LENGTH, cleaned

MAX_SINGLES = 3
"""Up to this many new attachments are tried one at a time."""
SHORT_LENGTH = 500
"""A message up to this long is never left out to fit a cap."""

_SUSPECTS = {
    "policy": r"content[_ ](filter|policy|management)|usage polic|\bflagged|inappropriate content",
    "reasoning": r"signature|encrypted|thinking\W{0,3}block|reasoning[_ ](item|details)|'reasoning'|'rs_",
    "size": r"(request|payload|body|entity|string)\W(\w+\W){0,3}too\W(large|long|big)"
    r"|(too many|too much|at most|maximum of|number of|up to) (\w+ )?(image|media|pdf|document|file)",
    "media": r"image|audio|\bpdf|document|\bfile|media|multi-?modal|base64|mime|content\W+must be a string",
    "text": r"\bnul\b|null (byte|character)|u0000|control character|non-?empty|non-whitespace|is blank"
    r"|(not be|is) empty|empty (text|content|string)",
}
_BY_LOSS = ("text", "reasoning", "media", "size")


def suspects(error: BadRequestError) -> list[str]:
    """The causes that the provider's words point to."""
    if isinstance(error, ContextOverflowError):
        return ["overflow"]
    if error.status == 413:
        return ["size"]
    return [cause for cause, words in _SUSPECTS.items() if re.search(words, str(error), re.IGNORECASE)]


class Remedies:
    """Each is all the changes of one attempt.

    The message that began the run, at `own_line`, loses nothing: an answer without it would be no answer.
    """

    def __init__(
        self, items: Sequence[Item], transcript: Sequence[Message], own_line: int | None, blobs: Blobs
    ) -> None:
        self._items, self._own_line, self._blobs = items, own_line, blobs
        self._transcript = transcript
        replies = (line for line, message in enumerate(transcript) if message.role is Role.ASSISTANT)
        self._last_reply = max(replies, default=-1)
        self._others = [item for item in items if item.line != own_line]
        self._media = [item for item in self._others if not isinstance(item.value, str | None)]
        self._repairs: list[Change] | None = None

    async def attempts(self, causes: Sequence[str], *, anything: bool) -> AsyncIterator[list[Change]]:
        """With `anything`, the causes that the error did not name come next, and then all at once."""
        for cause in dict.fromkeys([*causes, *(_BY_LOSS if anything else ())]):
            for attempt in await self._for(cause):
                yield attempt
        if anything:
            repairs = await self._repair_images()
            yield [*repairs, *self._reasoning(), *self._cleaned(), *_each(self._media, "rejected")]

    async def _for(self, cause: str) -> list[list[Change]]:
        if cause == "reasoning":
            return [self._reasoning()]
        if cause == "text":
            return [self._cleaned()]
        if cause == "policy":
            return [_each(self._unanswered(self._others), "rejected")]
        if cause == "cap":
            return self._without_backlog()
        if cause == "overflow":
            new = _each(self._unanswered(self._media), "crowded")
            return [*self._clips(), new, *([*new, *each] for each in self._clips())]
        repairs = await self._repair_images()
        if cause == "size":
            fewer = [_each(each, "crowded") for each in self._oldest()]
            losses = [*fewer, *self._clips(), *([*fewer[-1], *each] for each in self._clips())]
        else:
            losses = [_each(each, "rejected") for each in self._likeliest()]
        return [repairs, *([*repairs, *each] for each in losses)]

    def _unanswered(self, items: Iterable[Item]) -> list[Item]:
        return [item for item in items if item.line > self._last_reply]

    def _without_backlog(self) -> list[list[Change]]:
        """Shorten, and then leave out, the user's earlier messages that were never answered."""
        earlier = [item for item in self._unanswered(self._others) if item.line < (self._own_line or 0)]
        backlog = [item for item in earlier if self._transcript[item.line].role is Role.USER]
        media = _each([item for item in backlog if not isinstance(item.value, str)], "crowded")
        sizes = {item: len(item.value) for item in backlog if isinstance(item.value, str)}
        clips = _each([item for item, size in sizes.items() if size > 2 * CLIPPED_LENGTH], "clip")
        gone = _each([item for item, size in sizes.items() if size > SHORT_LENGTH], "crowded")
        return [clips, [*clips, *media], [*gone, *media]]

    def _likeliest(self) -> list[list[Item]]:
        """Attachments that the provider has never taken, then links, which expire, then each type."""
        new = self._unanswered(self._media)
        singles = [[item] for item in reversed(new)] if len(new) <= MAX_SINGLES else []
        links = [item for item in self._media if _is_link(item.value)]
        kinds = dict.fromkeys(type(item.value) for item in self._media)
        by_kind = [[item for item in self._media if type(item.value) is kind] for kind in kinds]
        return [*singles, new, links, *sorted(by_kind, key=len), self._media]

    def _oldest(self) -> list[list[Item]]:
        media = self._media
        return [media[: len(media) // 2], media[: len(media) * 3 // 4], media[:-1], media]

    def _reasoning(self) -> list[Change]:
        return _each([item for item in self._items if item.value is None], "reasoning")

    def _cleaned(self) -> list[Change]:
        unclean = [i for i in self._items if isinstance(i.value, str) and cleaned(i.value) != i.value]
        return _each(unclean, "clean")

    def _clips(self) -> list[list[Change]]:
        """Long texts that the provider has never taken, then also any that is a large share of the rest."""
        sizes = {item: len(item.value) for item in self._others if isinstance(item.value, str)}
        long = [item for item, size in sizes.items() if size > 2 * CLIPPED_LENGTH]
        new, total = self._unanswered(long), sum(sizes.values())
        large = [item for item in long if item in new or sizes[item] > total / 4]
        return [_each(new, "clip"), _each(large, "clip")]

    async def _repair_images(self) -> list[Change]:
        if self._repairs is None:
            found = [await self._repair(item) for item in self._items]
            self._repairs = [change for change in found if change]
        return self._repairs

    async def _repair(self, item: Item) -> Change | None:
        if not isinstance(item.value, ImagePart) or not (loaded := await load_media(item.value, self._blobs)):
            return None
        try:
            copy = await off_loop(fit_image, *loaded)
        except ConfigError:
            return None if item.line == self._own_line else Change(item.line, item.slot, "damaged")
        if copy is None:
            return None
        kind, data = copy
        return Change(item.line, item.slot, "shrink", f"blob:{kind},{self._blobs.put(data)}")


def _is_link(value: ContentPart | str | None) -> bool:
    return isinstance(value, ImagePart) and not value.image_url.url.startswith(("data:", "blob:"))


def _each(items: Iterable[Item], action: Action) -> list[Change]:
    return [Change(item.line, item.slot, action) for item in items]
