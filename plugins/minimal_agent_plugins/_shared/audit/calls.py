"""Rebuilding what a model was sent, and checking it against what was recorded."""

import json
import re
from collections.abc import Callable, Iterator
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
from .unpacking import expand, flatten, read_pieces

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
    assembled: list[Message] = field(factory=list, repr=False)
    """The messages as the provider's encoder was given them."""
    pieces: list[bytes] = field(factory=list, repr=False)
    recorded_sha256: str | None = None
    computed_sha256: str | None = None
    unverified_reason: str | None = None

    @property
    def verified(self) -> bool:
        """Whether the messages, the tools and the bytes all match their hashes."""
        return self.unverified_reason is None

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
class _Rebuilt:
    """A call's messages or pieces."""

    values: list[Any]
    digests: bytes


class CallReader:
    """Rebuilds the calls of one scope, reading what they share once."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._blobs: dict[str, bytes] = {}
        self._messages: dict[object, tuple[Message, bytes]] = {}
        self._tools: dict[str, list[dict[str, Any]]] = {}

    def calls(self, run_id: str | None = None) -> Iterator[ReconstructedCall]:
        """In order, since a call's record builds on an earlier one's."""
        latest: dict[str, tuple[_Rebuilt, _Rebuilt]] = {}
        for record in self._source.records(CALLS):
            if run_id is None or record.get("run_id") == run_id:
                yield self._rebuild(record, latest)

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
        return self._rebuild(record, {})

    def _rebuild(
        self, record: dict[str, Any], latest: dict[str, tuple[_Rebuilt, _Rebuilt]]
    ) -> ReconstructedCall:
        found: dict[str, Any] = {key: record.get(key) for key in CALL_NAMES}
        if record.get("v") != CALL_VERSION:
            reason = f"not verifiable: another program wrote this record (version {record.get('v')})"
            return ReconstructedCall(
                **found, recorded_sha256=record.get("assembled_sha256"), unverified_reason=reason
            )
        try:
            found["recorded_sha256"] = record["messages"]["sha256"]
            after = record["after"]
            if after is not None and after not in latest:
                raise BrokenRecordError(f"it builds on call {after}, which cannot be rebuilt")
            before = latest.pop(after, (_Rebuilt([], b""), _Rebuilt([], b"")))
            messages = _extend(before[0], record["messages"], self.message, len(self._source.lines))
            found |= {"assembled": messages.values, "computed_sha256": sha256_ref(messages.digests)}
            wire = _extend(before[1], record["wire"], self._piece, self._piece_limit)
            latest[record["call_id"]] = messages, wire
            found |= {"pieces": wire.values, "offered": self._tool_list(record["tools"])}
            if found["computed_sha256"] != found["recorded_sha256"]:
                raise BrokenRecordError("its messages differ from those that were sent")
            if sha256_ref(wire.digests) != record["wire"]["sha256"]:
                raise BrokenRecordError("its bytes differ from those that were sent")
        except BrokenRecordError as broken:
            found["unverified_reason"] = str(broken)
        except (LookupError, TypeError, ValueError):
            found["unverified_reason"] = "its record is damaged, or refers to something that is missing"
        return ReconstructedCall(**found)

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
        piece = self._pieces[item]
        return piece, digest(piece)

    @cached_property
    def _pieces(self) -> dict[Any, bytes]:
        return read_pieces(self._source.read(PIECES), self._source.lines)

    @cached_property
    def _piece_limit(self) -> int:
        return int(max(self._pieces, default=-1)) + 1


def _extend(
    before: _Rebuilt, link: dict[str, Any], fetch: Callable[[Item], tuple[Any, bytes]], limit: int
) -> _Rebuilt:
    keep, new = link["keep"], [fetch(item) for item in expand(link["then"], limit)]
    values = before.values[:keep] + [value for value, _ in new]
    return _Rebuilt(values, before.digests[: keep * 32] + b"".join(hashed for _, hashed in new))


def reconstruct_call(session_dir: Where, call_id: str) -> ReconstructedCall:
    """Rebuild one call. Raises `CallRecordNotFoundError` if no call has this id."""
    return CallReader(Source.of(session_dir)).call(call_id)
