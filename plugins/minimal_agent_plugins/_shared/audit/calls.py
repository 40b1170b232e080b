"""Rebuilding what a model was sent, and checking it against what was recorded."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from attrs import field, frozen

from minimal_agent._storage.chain import Item
from minimal_agent._storage.log import parse_message
from minimal_agent._storage.pieces import PIECES
from minimal_agent._storage.recorder import CALL_VERSION, CALLS
from minimal_agent._values.codec import digest, sha256_ref
from minimal_agent._values.messages import Message, Role
from minimal_agent.errors import MinimalAgentError

from .sent import Body
from .source import Source, Where
from .unpacking import flatten, read_pieces
from .versions import Follower, Version

CALL_NAMES = ("call_id", "run_id", "ts", "model", "backend")
"""What a call's record says of it without any rebuilding."""
_REF = re.compile(r"sha256:([0-9a-f]{64})")


class CallRecordNotFoundError(MinimalAgentError, LookupError):
    """No call has this id."""


@frozen(kw_only=True)
class ReconstructedCall:
    """One model call, rebuilt from the record and checked against its hashes."""

    call_id: str
    run_id: str
    ts: str
    model: str | None
    backend: str | None
    offered: list[dict[str, Any]] | None = field(default=None, repr=False)
    """The tools as the provider's encoder was given them."""
    _assembled: Iterable[Message] = field(default=(), repr=False, eq=list)
    _pieces: Iterable[bytes] = field(default=(), repr=False, eq=list)
    recorded_sha256: str | None = None
    computed_sha256: str | None = None
    unverified_reason: str | None = None

    @property
    def verified(self) -> bool:
        """Whether the messages, the tools and the bytes all match their hashes."""
        return self.unverified_reason is None

    @cached_property
    def assembled(self) -> list[Message]:
        """The messages as the provider's encoder was given them."""
        return list(self._assembled)

    def message_version(self) -> Version[Message]:
        """`assembled`, in the form that knows what it shares with another call's."""
        return self._assembled if isinstance(self._assembled, Version) else Version(self.assembled)

    @property
    def pieces(self) -> list[bytes]:
        """The body, in the parts that the encoder made."""
        return list(self._pieces)

    @property
    def body(self) -> bytes:
        """The request exactly as it was sent."""
        return b"".join(self.pieces)

    @cached_property
    def messages(self) -> list[Message]:
        """The messages that were sent, without any reasoning or media that the body does not carry."""
        return self._parsed.messages(self.assembled) if self._parsed else self.assembled

    @cached_property
    def tools(self) -> list[dict[str, Any]] | None:
        """The tools that were sent."""
        return (self._parsed.tools(self.offered) or None) if self.offered and self._parsed else self.offered

    @cached_property
    def _parsed(self) -> Body | None:
        try:
            return Body(self.body)
        except ValueError:
            return None


class BrokenRecordError(Exception):
    """Something that a call's record refers to is missing or was changed."""


@frozen
class _Trail:
    """One conversation's calls so far."""

    messages: Follower[Message] = field(factory=Follower)
    wire: Follower[bytes] = field(factory=Follower)


class CallReader:
    """Rebuilds the calls of one scope, reading what they share once."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._blobs: dict[str, bytes] = {}
        self._messages: dict[object, tuple[Message, bytes]] = {}
        self._piece_digests: dict[Item, bytes] = {}
        self._tools: dict[str, list[dict[str, Any]]] = {}

    def calls(self, run_id: str | None = None) -> Iterator[ReconstructedCall]:
        """In order, since a call's record builds on an earlier one's."""
        records = [each for each in self._source.records(CALLS) if run_id in (None, each.get("run_id"))]
        built_on = {str(each.get("after")) for each in records}
        going_on: dict[str, _Trail] = {}
        # A run's first record names all its items again, and nearly all are those of the run before.
        ended: dict[str, _Trail] = {}
        for record in records:
            after, purpose = record.get("after"), str(record.get("purpose"))
            trail = (
                (ended.pop(purpose, None) or _Trail()) if after is None else going_on.pop(str(after), None)
            )
            call, trail = self._rebuild(record, trail)
            if trail and str(call.call_id) in built_on:
                going_on[str(call.call_id)] = trail
            elif trail:
                ended[purpose] = trail
            yield call

    def call(self, call_id: str) -> ReconstructedCall:
        """One call, without rebuilding those before it. Raises `CallRecordNotFoundError`."""
        records = {record.get("call_id"): record for record in reversed(self._source.records(CALLS))}
        if call_id not in records:
            raise CallRecordNotFoundError(f"There is no call {call_id!r} in this record.")
        chain = [records.pop(call_id)]
        record = chain[0]
        with suppress(LookupError, TypeError, ValueError):  # `_rebuild` says what is wrong with it
            while chain[-1]["after"] is not None:
                chain.append(records.pop(chain[-1]["after"]))
            record = record | {
                "after": None,
                "messages": flatten([each["messages"] for each in chain], len(self._source.lines)),
                "wire": flatten([each["wire"] for each in chain], self._piece_limit),
            }
        return self._rebuild(record, None if record.get("after") else _Trail())[0]

    def _rebuild(
        self, record: dict[str, Any], trail: _Trail | None
    ) -> tuple[ReconstructedCall, _Trail | None]:
        """Also gives the trail back, if a later call can build on it."""
        found: dict[str, Any] = {key: record.get(key) for key in CALL_NAMES}
        if record.get("v") != CALL_VERSION:
            reason = f"not verifiable: another program wrote this record (version {record.get('v')})"
            found |= {"recorded_sha256": record.get("assembled_sha256"), "unverified_reason": reason}
            return ReconstructedCall(**found), None
        try:
            found["recorded_sha256"] = record["messages"]["sha256"]
            whole = record["after"] is None
            if trail is None:
                raise BrokenRecordError(f"it builds on call {record['after']}, which cannot be rebuilt")
            lines = len(self._source.lines)
            computed = trail.messages.advance(record["messages"], self.message, lines, whole=whole)
            found |= {"assembled": trail.messages.version, "computed_sha256": computed}
            sent = trail.wire.advance(record["wire"], self._piece, self._piece_limit, whole=whole)
            found["pieces"] = trail.wire.version
            found["offered"] = self._tool_list(record["tools"])
            if computed != found["recorded_sha256"]:
                raise BrokenRecordError("its messages differ from those that were sent")
            if sent != record["wire"]["sha256"]:
                raise BrokenRecordError("its bytes differ from those that were sent")
        except BrokenRecordError as broken:
            found["unverified_reason"] = str(broken)
        except (LookupError, TypeError, ValueError):
            found["unverified_reason"] = "its record is damaged, or refers to something that is missing"
        return ReconstructedCall(**found), trail if "pieces" in found else None

    def message(self, item: Item) -> tuple[Message, bytes]:
        """A transcript line or a blob, with its digest."""
        key = item if isinstance(item, int) else next(iter(item.items()))
        if key not in self._messages:
            data = self._source.lines[key] if isinstance(key, int) else self.blob(key[1])
            if isinstance(key, tuple) and key[0] == "system":
                message = Message(role=Role.SYSTEM, content=data.decode("utf-8", "surrogatepass"))
            elif parsed := parse_message(data):
                message = parsed
            else:
                what = f"messages.jsonl line {key + 1}" if isinstance(key, int) else "a blob"
                raise BrokenRecordError(f"{what} is damaged")
            self._messages[key] = message, digest(data)
        return self._messages[key]

    def reply(self, place: int | str | None) -> Message | None:
        """`place` is a transcript line or a blob. None if there is no such reply."""
        if place is None:
            return None
        try:
            return self.message(place if isinstance(place, int) else {"blob": place})[0]
        except (BrokenRecordError, LookupError):
            return None

    def blob(self, ref: str) -> bytes:
        """The content that a record names by its hash."""
        if ref not in self._blobs:
            name = _REF.fullmatch(ref)
            data = self._source.reader.read(f"blobs/{name[1]}") if name else b""
            if sha256_ref(data) != ref:
                raise BrokenRecordError(f"the blob {ref} is missing or was changed")
            self._blobs[ref] = data
        return self._blobs[ref]

    def _tool_list(self, ref: str | None) -> list[dict[str, Any]] | None:
        if ref and ref not in self._tools:
            self._tools[ref] = json.loads(self.blob(ref))
        return self._tools[ref] if ref else None

    def _piece(self, item: Item) -> tuple[bytes, bytes]:
        if item not in self._pieces:
            raise BrokenRecordError("a piece of its bytes is missing or damaged")
        if item not in self._piece_digests:
            self._piece_digests[item] = digest(self._pieces[item])
        return self._pieces[item], self._piece_digests[item]

    @cached_property
    def _pieces(self) -> dict[Any, bytes]:
        return read_pieces(self._source.read(PIECES), self._source.lines)

    @cached_property
    def _piece_limit(self) -> int:
        return int(max(self._pieces, default=-1)) + 1


def reconstruct_call(session_dir: Where, call_id: str) -> ReconstructedCall:
    """Rebuild one call. Raises `CallRecordNotFoundError` if no call has this id."""
    return CallReader(Source.of(session_dir)).call(call_id)
