"""The queries that carry mail, status and frames. Each is one statement, and is safe to repeat."""

from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from minimal_agent.session import SessionNotFoundError

from ..postgres.database import CHANNEL, Database
from ..temporal.values import SessionRef
from .frames import Frame
from .values import Mail, Requirements, Status, dump

PAUSE_SECONDS = 60
"""After this, a pause is taken to be that of a front end that died."""
ANNOUNCE_SECONDS = 5
FRAME_MINUTES = 10

_SEND = f"""
WITH found AS (SELECT key FROM sessions WHERE key = %(key)s FOR KEY SHARE),
stamped AS (
    INSERT INTO live (session, needs) SELECT key, %(needs)s FROM found
    ON CONFLICT (session) DO UPDATE SET needs = excluded.needs RETURNING session, asked
), sent AS (
    INSERT INTO mail (session, id, body, wakes) SELECT session, %(id)s, %(body)s, %(wakes)s FROM stamped
    WHERE %(question)s::text IS NULL OR %(question)s = ANY (asked)
    ON CONFLICT (session, id) DO UPDATE SET id = mail.id RETURNING body
)
SELECT EXISTS (SELECT FROM sent WHERE body = %(body)s), pg_notify('{CHANNEL}', 'mail ' || key) FROM found"""
_FRESH = f"(id NOT LIKE 'pause-%%' OR sent > now() - interval '{PAUSE_SECONDS} s')"
_READ = f"""
SELECT needs, attempt = %(attempt)s, running, status, seq, refusal, refusals,
    ARRAY(SELECT id FROM mail WHERE session = key AND {_FRESH} ORDER BY number),
    ARRAY(SELECT body FROM mail WHERE session = key AND id <> ALL (%(known)s)),
    ARRAY(
        SELECT body FROM frames WHERE %(frames)s AND session = key
        AND frames.seq >= coalesce(%(after)s::bigint + 1, draft_from) ORDER BY frames.seq
    )
FROM sessions LEFT JOIN live ON session = key WHERE key = %(key)s AND id = %(id)s"""
# Temporal has given up on the last worker, so its lease goes: none of its writes can land now.
_CLAIM = """
WITH old AS (SELECT * FROM live WHERE session = %(key)s AND attempt <= %(attempt)s FOR UPDATE),
fenced AS (
    UPDATE sessions SET epoch = epoch + 1, holder = NULL FROM old
    WHERE key = session AND running AND holder = worker AND worker <> %(worker)s
)
UPDATE live SET attempt = %(attempt)s, worker = %(worker)s, running = true FROM old
WHERE live.session = old.session RETURNING old.running"""
_REFUSE = f"""
UPDATE live SET refusal = %(refusal)s, refusals = refusals + 1
WHERE session = %(key)s AND attempt <= %(attempt)s
RETURNING pg_notify('{CHANNEL}', session::text)"""
_ATTEND = """
UPDATE live SET seen = now() WHERE session = %(key)s AND attempt = %(attempt)s
RETURNING set_config('synchronous_commit', 'off', true)"""
_ATTENDED = """
SELECT 1 FROM live WHERE session = %(key)s
AND running AND seen > now() - make_interval(secs => %(seconds)s)"""
_BUSY = """
SELECT id FROM sessions WHERE collection = %(collection)s
AND key IN (SELECT session FROM live WHERE busy UNION SELECT session FROM mail WHERE wakes)"""
_UNANNOUNCED = f"""
SELECT key, sessions.id, (TABLE identity), array_agg(mail.id) FROM mail JOIN sessions ON session = key
WHERE NOT announced AND sent < now() - interval '{ANNOUNCE_SECONDS} s' GROUP BY key LIMIT 1000"""
_TIDY = f"""
WITH pauses AS (DELETE FROM mail WHERE NOT {_FRESH})
DELETE FROM frames WHERE sent < now() - interval '{FRAME_MINUTES} min'"""


class RelayState(NamedTuple):
    """A session at one instant."""

    needs: Requirements | None
    claimed: bool
    """Whether the attempt that asked is still the latest."""
    running: bool
    status: Status
    seq: int
    refusal: str | None
    refusals: int
    mail: dict[str, Mail]
    frames: list[Frame]


class Exchange:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._fetch = database.fetch

    async def send(self, ref: SessionRef, needs: Requirements, mail: Mail) -> bool:
        """False if other mail with its id is there, or if it answers a question that is not open."""
        question = mail.subject if mail.kind == "answer" else None
        values = {"needs": dump(needs), "body": dump(mail), "wakes": mail.wakes, "question": question}
        return bool(_found(ref, await self._fetch(_SEND, key=ref.key, id=mail.id, **values))[0])

    async def recall(self, ref: SessionRef, mail: Mail) -> None:
        await self._fetch("DELETE FROM mail WHERE session = %s AND id = %s", ref.key, mail.id)

    async def read(
        self,
        ref: SessionRef,
        known: dict[str, Mail],
        *,
        attempt: datetime | None = None,
        frames: bool = False,
        after: int | None = None,
    ) -> RelayState:
        """`known` mail is not fetched again. Frames are those `after` one, or else of the open reply."""
        values = {"known": list(known), "attempt": attempt, "frames": frames, "after": after}
        row = _found(ref, await self._fetch(_READ, key=ref.key, id=ref.id, **values))
        needs, claimed, running, status, seq, refusal, refusals, ids, bodies, framed = row
        mail = known | {each.id: each for each in map(Mail.load, bodies)}
        return RelayState(
            needs and Requirements.load(needs),
            bool(claimed),
            bool(running),
            Status.load(status) if status else Status(),
            seq or 0,
            refusal and refusal.decode(),
            refusals or 0,
            {id: mail[id] for id in ids},
            [Frame.load(each) for each in framed],
        )

    async def claim(self, ref: SessionRef, attempt: datetime) -> bool | None:
        """Whether it is taken from a worker that did not finish. None if a later attempt has it."""
        rows = await self._fetch(_CLAIM, key=ref.key, attempt=attempt, worker=self._database.link.process_id)
        return rows[0][0] if rows else None

    async def attend(self, ref: SessionRef, attempt: datetime) -> None:
        await self._fetch(_ATTEND, key=ref.key, attempt=attempt)

    async def attended(self, ref: SessionRef, seconds: float) -> bool:
        """Whether a worker has shown so lately that it is at the turn."""
        return bool(await self._fetch(_ATTENDED, key=ref.key, seconds=seconds))

    async def identity(self) -> str:
        return str((await self._fetch("TABLE identity"))[0][0])

    async def refuse(self, ref: SessionRef, attempt: datetime, why: str) -> None:
        """Nothing happens if a later attempt has taken the session."""
        await self._fetch(_REFUSE, key=ref.key, attempt=attempt, refusal=why.encode(errors="replace"))

    async def busy(self, base_dir: Path) -> set[str]:
        return {id for (id,) in await self._fetch(_BUSY, collection=self._database.place(base_dir))}

    async def announced(self, ref: SessionRef, ids: list[str]) -> None:
        query = "UPDATE mail SET announced = true WHERE session = %(key)s AND id = ANY (%(ids)s)"
        await self._fetch(query, key=ref.key, ids=ids)

    async def unannounced(self) -> list[tuple[SessionRef, list[str]]]:
        """Mail that Temporal has not heard of, because it was down or the sender died."""
        return [(SessionRef(*ref), ids) for *ref, ids in await self._fetch(_UNANNOUNCED)]

    async def tidy(self) -> None:
        await self._fetch(_TIDY)


def _found(ref: SessionRef, rows: list[Any]) -> Any:
    if not rows:
        raise SessionNotFoundError(f"Session {ref.id} was deleted.")
    return rows[0]
