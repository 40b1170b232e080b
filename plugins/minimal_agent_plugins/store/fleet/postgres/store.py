"""Sessions in PostgreSQL."""

import shutil
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from minimal_agent import ConfigError, SessionBusyError
from minimal_agent.plugins import owner_key
from minimal_agent.session import IN_STORE_FILE, Records, SessionNotFoundError, Store, has_records

from ...files import empty_trash, move_to_trash
from ...state_folder import make_state_folder
from .database import CHANNEL, RESTART_SECONDS, Connection, Database, new_token, storable
from .lease import PostgresLease
from .moving import follow_move, warn_of_sessions_left

_NAMED = "collection = %(collection)s AND id = %(id)s"
_KEY = f"SELECT key FROM sessions WHERE {_NAMED}"
_HELD = "(is_live(holder, leased, %(grace)s) AND NOT coalesce(token = ANY(%(over)s::bigint[]), false))"
_CREATE = """
INSERT INTO sessions (collection, id, token) VALUES (%(collection)s, %(id)s, %(token)s)
ON CONFLICT (collection, id) DO UPDATE SET token = excluded.token WHERE sessions.token = excluded.token
RETURNING key"""
_LEASE = f"""
UPDATE sessions SET epoch = epoch + 1, holder = %(me)s, token = %(token)s, leased = now()
WHERE key = %(key)s AND is_present(%(me)s) AND (token = %(token)s OR NOT {_HELD}) RETURNING epoch"""
_READ = f"""
WITH own AS ({_KEY})
SELECT substr(data, greatest(%(start)s - start, 0)::integer + 1) FROM chunks
WHERE session = (TABLE own) AND name = %(name)s AND start >= (
    SELECT max(start) FROM chunks WHERE session = (TABLE own) AND name = %(name)s AND start <= %(start)s
) ORDER BY start"""
# "0" follows "/".
_NAMES = f"""
SELECT DISTINCT split_part(substr(name, length(%(folder)s) + 2), '/', 1) FROM chunks
WHERE session = ({_KEY}) AND start = 0
AND name > %(folder)s || '/' AND name < %(folder)s || '0' ORDER BY 1"""

_INDEX_OWNER = f"""
INSERT INTO session_owners SELECT %(owner)s, key FROM sessions WHERE {_NAMED}
ON CONFLICT DO NOTHING RETURNING session"""
_OWNED = """
SELECT id, data FROM session_owners JOIN sessions ON key = session JOIN chunks USING (session)
WHERE session_owners.owner = %(owner)s AND collection = %(collection)s
AND name = 'session.json' AND start = 0"""
_REVISIONS = """
SELECT id, sha256(string_agg(data, '' ORDER BY name)) FROM sessions JOIN chunks ON session = key
WHERE collection = %(collection)s AND id = ANY(%(ids)s::text[]) AND name = ANY(%(names)s::text[])
AND start = 0 GROUP BY id"""
_ANNOTATE = f"""
INSERT INTO chunks (session, name, start, data) SELECT key, %(name)s, 0, %(data)s FROM sessions WHERE {_NAMED}
ON CONFLICT (session, name, start) DO UPDATE SET data = excluded.data RETURNING 1"""


class PostgresStore(Store):
    def __init__(self, database: Database) -> None:
        self._database = database
        self.makes_folders = not database.project

    def collection(self, base_dir: Path) -> str:
        return self._database.place(base_dir)

    def create(self, base_dir: Path, session_id: str) -> "PostgresRecords":
        records = self.open(base_dir, session_id)
        if self.makes_folders:
            _make_new_folder(records.directory)
        try:
            if not (rows := records.query(_CREATE, token=new_token())):
                raise FileExistsError(f"There is already a session {session_id}.")
        except BaseException:
            if self.makes_folders:
                shutil.rmtree(records.directory)
            raise
        records.known_key = rows[0][0]
        return records

    def open(self, base_dir: Path, session_id: str) -> "PostgresRecords":
        return PostgresRecords(self._database, base_dir, session_id)

    def ids(self, base_dir: Path) -> list[str]:
        query = "SELECT id FROM sessions WHERE collection = %(collection)s ORDER BY id"
        return [id for (id,) in self.open(base_dir, "").query(query)]

    def held_ids(self, base_dir: Path) -> list[str]:
        query = (
            f"SELECT id FROM sessions WHERE collection = %(collection)s AND holder IS NOT NULL AND {_HELD}"
        )
        return [id for (id,) in self.open(base_dir, "").query(query)]

    def documents(self, base_dir: Path, name: str) -> Mapping[str, bytes]:
        query = (
            "SELECT id, data FROM sessions JOIN chunks ON session = key "
            "WHERE collection = %(collection)s AND name = %(name)s AND start = 0"
        )
        return dict(self.open(base_dir, "").query(query, name=name))

    def revisions(self, base_dir: Path, ids: Sequence[str], names: Sequence[str]) -> Mapping[str, Hashable]:
        return dict(self.open(base_dir, "").query(_REVISIONS, ids=list(ids), names=list(names)))

    def index_owner(self, base_dir: Path, session_id: str, owner: str) -> None:
        self.open(base_dir, session_id).query(_INDEX_OWNER, owner=owner_key(owner))

    def unindex_owner(self, base_dir: Path, session_id: str, owner: str) -> None:
        statement = f"DELETE FROM session_owners WHERE owner = %(owner)s AND session = ({_KEY}) RETURNING 1"
        self.open(base_dir, session_id).query(statement, owner=owner_key(owner))

    def owned(self, base_dir: Path, owner: str) -> Mapping[str, bytes]:
        return dict(self.open(base_dir, "").query(_OWNED, owner=owner_key(owner)))

    def delete(self, base_dir: Path, session_id: str) -> None:
        records = self.open(base_dir, session_id)
        key = records.key()
        gone = f"DELETE FROM sessions WHERE key = %(key)s AND NOT {_HELD} RETURNING key"
        told = f"WITH gone AS ({gone}) SELECT pg_notify('{CHANNEL}', key::text) FROM gone"
        if not records.query(told, key=key) and records.query(_KEY):
            raise SessionBusyError(session_id)
        folder = records.directory
        if has_records(folder):  # a copy in files, which shares the folder
            (folder / IN_STORE_FILE).unlink(missing_ok=True)
        elif folder.is_symlink():
            folder.unlink()
        elif folder.exists():
            move_to_trash(base_dir, folder)
            empty_trash(base_dir)


class PostgresRecords(Records):
    def __init__(self, database: Database, base_dir: Path, session_id: str) -> None:
        self.database = database
        self._base_dir = base_dir
        self.directory = base_dir / session_id
        self.session_id = session_id
        self.named = {"collection": storable(self.collection), "id": storable(session_id)}
        self.known_key: int | None = None
        self.patience: float = 2
        """Longer under a lease, when a failure would end a run."""

    @property
    def collection(self) -> str:
        return self.database.place(self._base_dir)

    def state_dir(self) -> Path:
        self.ensure_folder()
        return super().state_dir()

    def ensure_folder(self) -> None:
        """A project's session gets one only when something must be kept on this machine."""
        if self.database.project and not self.directory.exists():
            make_state_folder(self.directory, "PostgreSQL", exist_ok=True)

    def query(self, statement: str, **values: object) -> list[Any]:
        # Only writes wait longer, since some reads are synchronous.
        patience = min(self.patience, RESTART_SECONDS)
        return self.database.run(lambda db: self._rows(db, statement, values), patience=patience)

    def _rows(self, db: Connection, statement: str, values: Mapping[str, object]) -> list[Any]:
        base_dir = self._base_dir
        if base_dir not in self.database.followed:
            if self.database.project:
                warn_of_sessions_left(db, base_dir)
            else:
                follow_move(db, base_dir)
            self.database.followed.add(base_dir)
        link = self.database.link
        over = link.releases.tokens(self.known_key)
        common = {**self.named, "me": link.process_id, "grace": link.takeover_seconds, "over": over}
        return db.execute(statement, {**common, **values}, binary=True).fetchall()

    def key(self) -> int:
        """Its row in `sessions`."""
        if self.known_key is None:
            if not (rows := self.query(_KEY)):
                raise SessionNotFoundError(f"There is no session {self.session_id!r}.")
            self.known_key = int(rows[0][0])
        return self.known_key

    def read(self, name: str, start: int = 0) -> bytes:
        return b"".join(data for (data,) in self.query(_READ, name=storable(name), start=start))

    def names(self, folder: str) -> list[str]:
        return [name for (name,) in self.query(_NAMES, folder=storable(folder.rstrip("/")))]

    def annotate(self, document: str, data: bytes) -> None:
        if not self.query(_ANNOTATE, name=storable(document), data=data):
            raise SessionNotFoundError(f"There is no session {self.session_id!r}.")

    def tree(self) -> list[str]:
        """Every stream and document."""
        query = "SELECT name FROM chunks WHERE session = %(key)s AND start = 0 ORDER BY name"
        return [name for (name,) in self.query(query, key=self.key())]

    def held(self) -> bool:
        return self.query(f"SELECT {_HELD} FROM sessions WHERE {_NAMED}") == [(True,)]

    def lease(self) -> PostgresLease:
        link, values, sent = self.database.link, {"key": self.key(), "token": new_token()}, False

        def take(db: Connection) -> int:
            nonlocal sent
            sent = True
            if link.presence.confirmed and (rows := self._rows(db, _LEASE, values)):
                return int(rows[0][0])
            link.presence.confirm(db)
            if rows := self._rows(db, _LEASE, values):
                return int(rows[0][0])
            sent = False
            if self._rows(db, "SELECT 1 FROM sessions WHERE key = %(key)s", values):
                raise SessionBusyError(self.session_id)
            raise SessionNotFoundError(f"Session {self.session_id} was deleted.")

        try:
            lease = PostgresLease(self, self.database.run(take), values["token"])
            lease.send_what_was_left()
            return lease
        except BaseException:
            if sent:  # it may have been granted, with the answer lost
                link.releases.add(values["key"], values["token"])
            raise


def _make_new_folder(folder: Path) -> None:
    try:
        make_state_folder(folder, "PostgreSQL", exist_ok=False)
    except FileExistsError:
        raise
    except OSError as error:
        raise ConfigError(
            f"Cannot create a session's folder in {folder.parent}: {error.strerror}. To keep sessions in "
            'PostgreSQL alone, name them with project = "NAME" under [fleet].'
        ) from error
