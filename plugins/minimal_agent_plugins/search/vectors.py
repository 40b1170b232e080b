"""Ranking by meaning. Only this and the embedders need the `search` extra."""

from sqlite3 import Connection

import numpy as np

from .api import Keep, SearchError

# Below this cosine, a chunk that shares no word with the query is no result.
UNRELATED = 0.1
KEYWORD_SHARE = 0.25


def packed(vectors: list[list[float]], count: int) -> list[bytes]:
    """At unit length, so that a dot product is a cosine."""
    try:
        matrix = np.array(vectors, np.float32)
        if matrix.ndim != 2 or len(matrix) != count or not matrix.size or not np.isfinite(matrix).all():
            raise ValueError
    except (TypeError, ValueError):
        raise SearchError("The embedder did not return one vector of numbers for each text.") from None
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True).clip(1e-12)
    return [row.tobytes() for row in matrix]


def fused(
    db: Connection, number: int, model: str, query: bytes, keep: Keep, keywords: dict[int, float]
) -> dict[int, float]:
    """A weighted sum of cosine and BM25, each as a share of its best."""
    wanted = np.frombuffer(query, np.float32)
    rows = db.execute(
        "SELECT id, document, vector FROM chunks JOIN vectors USING (hash) "
        "WHERE collection = ? AND model = ?",
        (number, model),
    )
    cosines: dict[int, float] = {}
    for id, document, vector in rows:
        if len(vector) != len(query):
            raise SearchError(f"The vectors of {model} changed in length. Drop the index, to build it again.")
        if keep(document) and (cosine := float(np.frombuffer(vector, np.float32) @ wanted)) > UNRELATED:
            cosines[id] = cosine
    scores: dict[int, float] = {}
    for share, ranking in ((1 - KEYWORD_SHARE, cosines), (KEYWORD_SHARE, keywords)):
        best = max(ranking.values(), default=1)
        for id, score in ranking.items():
            scores[id] = scores.get(id, 0) + share * score / best
    return scores
