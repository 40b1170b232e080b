"""Finding the calls that a command line names."""

from collections.abc import Callable, Sequence

import click

from minimal_agent import ConfigError
from minimal_agent.audit import ReconstructedCall, Source, read_call_records, reconstruct_call


def pick_two(open_session: Callable[[str], Source], words: Sequence[str]) -> list[ReconstructedCall]:
    picks: list[tuple[str, str | None]] = []
    for word in words:
        if ":" not in word:
            picks.append((word, None))
        elif picks and picks[-1][1] is None:
            picks[-1] = picks[-1][0], word
        elif picks:
            picks.append((picks[-1][0], word))
    if len(picks) != 2:
        raise click.UsageError(
            "Name two calls, as in: ID r-1a2b3c4d:c1 r-1a2b3c4d:c2. `sessions show` lists them."
        )
    return [_find(open_session(session_id), session_id, call_id) for session_id, call_id in picks]


def _find(session: Source, session_id: str, call_id: str | None) -> ReconstructedCall:
    for scope in session.tree() if call_id else [session]:
        ids = [record.get("call_id") for record in read_call_records(scope)]
        if call_id in ids or (ids and not call_id):
            call = reconstruct_call(scope, call_id or str(ids[-1]))
            if not call.verified:
                raise ConfigError(f"Call {call.call_id} cannot be compared: {call.unverified_reason}.")
            return call
    raise ConfigError(f"Session {session_id} has no call{f' {call_id}' if call_id else 's'}.")
