"""The scopes of sub-agents."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..._storage.states import Runs
from ..._storage.writer import Kind, Writer
from ..._values.codec import digest, dump, load, timestamp
from ..._values.events import AgentEnded, AgentSpawned
from ...errors import MinimalAgentError
from .scope import NullScope, RecordedScope, Scope

AGENT_META = "agent.json"
MAX_DEPTH = 5


@contextmanager
def spawn(
    parent: Scope, spawned_by: str, task: str, tool_call_id: str | None, key: str | None
) -> Iterator[Scope]:
    if len(list(parent.lineage())) > MAX_DEPTH:
        raise MinimalAgentError(f"Sub-agents may be nested {MAX_DEPTH} deep, and this one would be deeper.")
    agent_id, started = f"a-{secrets.token_hex(4)}", time.monotonic()
    if key and tool_call_id:
        agent_id = f"a-{digest(dump([tool_call_id, key])).hex()[:8]}"
    child = (RecordedScope if parent.writer else NullScope)(
        writer=parent.writer,
        session_id=parent.session_id,
        parent=parent,
        agent_id=agent_id,
        workspace_root=parent.workspace_root,
    )
    run = parent.run
    meta: dict[str, Any] = {
        "agent_id": agent_id,
        "spawned_by": spawned_by,
        "task": task,
        "parent": {
            "session_id": parent.session_id,
            "run_id": run and run.id,
            "call_id": run and run.call_id,
            "tool_call_id": tool_call_id,
        },
        "created_at": timestamp(),
        **dict.fromkeys(("model", "backend", "ended_at", "usage")),
        "status": "running",
    }
    if key and child.writer and child.recorder:
        child.log.catch_up(child.writer.records)
        if (sealed := child.log.state(Runs).sealed) > (kept := len(child.log.lines)):
            child.log.record(Runs.name, {"status": "interrupted", "sealed": kept, "lost": sealed})
        if dead := child.log.state(Runs).open:
            child.recorder.run_closed(dead, "interrupted")
        elif child.log.lines and child.log.state(Runs).last_status is None:
            child.log.record(Runs.name, {"status": "interrupted"})  # its opening record was lost
        child.log.sync_at_next_barrier()
    _save(child, meta)
    parent.bus.emit(AgentSpawned(agent_id, spawned_by, task, tool_call_id))
    if run and tool_call_id:
        run.spawned.setdefault(tool_call_id, []).append(agent_id)
    status = "error"
    try:
        yield child
        status = "abandoned" if child.run else child.log.state(Runs).last_status or "completed"
        if status == "interrupted" and child.wiring.agent and not (run and run.is_suspending):
            status = "completed"  # it had answered before the crash
    except asyncio.CancelledError:
        status = "interrupted" if parent.tasks.closing or (run and run.is_suspending) else "cancelled"
        raise
    except (GeneratorExit, KeyboardInterrupt):
        status = "abandoned"
        raise
    finally:
        if child.run:
            child.run.interrupt("abandoned")
        if run:
            run.closing.append(child)
        if agent := child.wiring.agent:
            meta |= {"model": agent.llm.model, "backend": str(agent.llm.backend)}
        usage = child.usage
        _save(
            child, meta | {"ended_at": timestamp(), "status": status, "usage": usage and usage.model_dump()}
        )
        parent.bus.emit(AgentEnded(agent_id, status, round((time.monotonic() - started) * 1000), usage))


def close_dead_children(writer: Writer, prefix: str = "") -> None:
    """Mark the sub-agents that were running when their process died."""
    for name in writer.records.names(f"{prefix}agents"):
        folder = f"{prefix}agents/{name}/"
        meta = load(writer.records.read(folder + AGENT_META))
        if meta and meta.get("status") == "running":
            writer.write(Kind.BLOB, folder + AGENT_META, dump(meta | {"status": "interrupted"}))
            close_dead_children(writer, folder)


def _save(child: Scope, meta: dict[str, Any]) -> None:
    if child.writer and not child.writer.halted:
        with child.writer.held_now():
            child.writer.write(Kind.BLOB, child.prefix + AGENT_META, dump(meta))
