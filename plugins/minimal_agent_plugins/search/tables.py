"""Reading and writing collections, inside a transaction.

Each collection has its own FTS5 table, so that the others' words don't sway its ranking.
Vectors are kept by their chunk's hash, for all collections.
"""

import hashlib
import heapq
import time
from collections.abc import Iterable, Mapping
from itertools import islice
from sqlite3 import Connection

from .api import Document, Hit, Keep, Synced
from .text import Chunk, chunks, match_expression, terms

DAY = 86_400
UNUSED_DAYS = 90
CANDIDATES = 200
_TOKENIZER = "porter unicode61 remove_diacritics 2"
_WITHOUT_VECTOR = """FROM chunks c WHERE collection = ?
    AND NOT EXISTS (SELECT 1 FROM vectors v WHERE v.hash = c.hash AND model = ?)"""


def number_of(db: Connection, name: str) -> int | None:
    row = db.execute("SELECT id FROM collections WHERE name = ?", (name,)).fetchone()
    return int(row[0]) if row else None


def sync(db: Connection, name: str, documents: Mapping[str, Document]) -> Synced:
    number, now = number_of(db, name), time.time()
    if number is None:
        unused = db.execute("SELECT name FROM collections WHERE used < ?", (now - UNUSED_DAYS * DAY,))
        for (other,) in unused.fetchall():
            drop(db, other)
        number = db.execute("INSERT INTO collections VALUES (NULL, ?, ?)", (name, now)).lastrowid
        db.execute(f"CREATE VIRTUAL TABLE words_{number} USING fts5(title, text, tokenize='{_TOKENIZER}')")
    db.execute("UPDATE collections SET used = ? WHERE id = ? AND used < ?", (now, number, now - DAY))
    old = dict(db.execute("SELECT id, hash FROM documents WHERE collection = ?", (number,)))
    new = {id: _hash(each.title, each.text) for id, each in documents.items()}
    released = []
    for key in ((number, id) for id in old if old[id] != new.get(id)):
        rows = db.execute(
            "DELETE FROM chunks WHERE collection = ? AND document = ? RETURNING id, hash", key
        ).fetchall()
        db.executemany(f"DELETE FROM words_{number} WHERE rowid = ?", (row[:1] for row in rows))
        db.execute("DELETE FROM documents WHERE collection = ? AND id = ?", key)
        released += [row[1:] for row in rows]
    changed = [id for id in new if new[id] != old.get(id)]
    for id in changed:
        title = documents[id].title
        db.execute("INSERT INTO documents VALUES (?, ?, ?)", (number, id, new[id]))
        for chunk in list(chunks(documents[id].text)) or [Chunk(1, 1, "")] * bool(title):
            row = db.execute(
                "INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                (number, id, _hash(title, chunk.text), chunk.first_line, chunk.last_line, title, chunk.text),
            ).lastrowid
            db.execute(
                f"INSERT INTO words_{number} (rowid, title, text) VALUES (?, ?, ?)",
                (row, " ".join(terms(title)), " ".join(terms(chunk.text))),
            )
    _release(db, released)
    return Synced(len(changed), len(old.keys() - new.keys()), len(new) - len(changed))


def drop(db: Connection, name: str) -> bool:
    if (number := number_of(db, name)) is None:
        return False
    _release(db, db.execute("DELETE FROM chunks WHERE collection = ? RETURNING hash", (number,)).fetchall())
    db.execute("DELETE FROM documents WHERE collection = ?", (number,))
    db.execute("DELETE FROM collections WHERE id = ?", (number,))
    db.execute(f"DROP TABLE words_{number}")
    return True


def search(
    db: Connection, name: str, query: str, meaning: tuple[str, bytes] | None, keep: Keep, limit: int
) -> list[Hit]:
    """`meaning` is a model's name and its vector for the query. Without it, only keywords count."""
    if (number := number_of(db, name)) is None:
        return []
    scores = _by_keyword(db, number, query, keep, max(limit, CANDIDATES))
    if meaning:
        from .vectors import fused

        scores = fused(db, number, *meaning, keep, scores)
    hits = []
    for chunk in heapq.nlargest(limit, scores, scores.__getitem__):
        row = db.execute("SELECT document, text, first_line, last_line FROM chunks WHERE id = ?", (chunk,))
        id, text, first, last = row.fetchone()
        hits.append(Hit(id, text, first, last, scores[chunk]))
    return hits


def _by_keyword(db: Connection, number: int, query: str, keep: Keep, limit: int) -> dict[int, float]:
    """BM25 scores by chunk."""
    if not (expression := match_expression(query)):
        return {}
    rows = db.execute(
        f"SELECT c.id, document, -rank FROM words_{number} w JOIN chunks c ON c.id = w.rowid "
        f"WHERE words_{number} MATCH ? ORDER BY rank",
        (expression,),
    )
    kept = ((id, score) for id, document, score in rows if keep(document))
    return dict(islice(kept, limit))


def missing(db: Connection, name: str, model: str) -> list[int]:
    """One chunk for each text that has no vector, short ones first so that a batch needs little padding."""
    query = f"SELECT min(id) {_WITHOUT_VECTOR} GROUP BY hash ORDER BY length(text)"
    return [id for (id,) in db.execute(query, (number_of(db, name), model))]


def texts(db: Connection, name: str, model: str, ids: list[int]) -> dict[bytes, str]:
    """Of those chunks that are still there and still have no vector."""
    # The plus keeps SQLite from scanning the collection.
    where = _WITHOUT_VECTOR.replace("collection", "+collection")
    query = f"SELECT hash, title, text {where} AND id IN ({','.join('?' * len(ids))})"
    rows = db.execute(query, (number_of(db, name), model, *ids))
    return {hash: f"{title}\n{text}".strip() for hash, title, text in rows}


def keep_vectors(db: Connection, model: str, vectors: Mapping[bytes, bytes]) -> None:
    db.executemany(
        "INSERT OR REPLACE INTO vectors SELECT :hash, :model, :vector "
        "WHERE EXISTS (SELECT 1 FROM chunks WHERE hash = :hash)",
        ({"hash": hash, "model": model, "vector": vector} for hash, vector in vectors.items()),
    )


def _release(db: Connection, hashes: Iterable[tuple[bytes]]) -> None:
    db.executemany(
        "DELETE FROM vectors WHERE hash = ? "
        "AND NOT EXISTS (SELECT 1 FROM chunks c WHERE c.hash = vectors.hash)",
        hashes,
    )


def _hash(title: str, text: str) -> bytes:
    return hashlib.sha256(f"{len(title)} {title}{text}".encode()).digest()
