"""Agents, sessions and their records."""

from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response

from minimal_agent import reconstruct_call, run_summaries
from minimal_agent.audit import read_call_records, read_events
from minimal_agent.plugins import off_loop
from minimal_agent.session import SessionMeta
from minimal_agent_plugins._shared.audit.calls import CALL_NAMES
from minimal_agent_plugins._shared.audit.runs import run_outline

from .api import JSON, AgentName, AgentStored, Body, Hosted, Stored, as_data
from .live.api import OwnerHost

router = APIRouter(prefix="/api")
_VERSION = version("minimal-agent")
_MOST = 1_000_000_000
SESSION = "/sessions/{session_id}"


class NewSession(Body):
    agent: str | None = None


def _described(name: str, meta: SessionMeta) -> dict[str, object]:
    """An owner is not told how the server is laid out."""
    hidden = {"workspace_root": None, "context_cls": None} if meta.owner else {}
    return meta.model_dump() | {"agent": name} | hidden


@router.get("/health")
async def health() -> JSON:
    return JSON({"status": "ok"})


@router.get("/config")
async def config(host: Hosted) -> JSON:
    return JSON({"version": _VERSION, "agents": _agents(host), "default_agent": host.name_of(None)})


@router.get("/agents")
async def agents(host: Hosted) -> JSON:
    return JSON({"agents": _agents(host)})


def _agents(host: OwnerHost) -> list[dict[str, object]]:
    return [
        {
            "name": name,
            "display_name": name.replace("_", " ").title(),
            "model": each.llm.model,
            "backend": each.llm.backend,
            "workspace_root": None if host.owner else each.workspace_root,
            "tools": [tool.name for tool in each.tools],
        }
        for name, each in host.agents.items()
    ]


@router.get("/tools")
async def tools(host: Hosted, name: AgentName) -> JSON:
    return JSON({"tools": [tool.as_llm_tool() for tool in host.agents[name].tools]})


@router.get("/sessions")
async def sessions(
    host: Hosted,
    status: Annotated[list[str] | None, Query()] = None,
    limit: Annotated[int | None, Query(ge=0, le=_MOST)] = None,
    offset: Annotated[int, Query(ge=0, le=_MOST)] = 0,
) -> JSON:
    busy = await host.busy()
    found = await host.list_sessions(status=status, limit=None if limit is None else offset + limit)

    def render() -> JSON:
        listed = [_described(name, meta) | {"busy": meta.session_id in busy} for name, meta in found[offset:]]
        return JSON({"sessions": listed})

    return await off_loop(render)


@router.post("/sessions", status_code=201)
async def create_session(host: Hosted, body: NewSession | None = None) -> JSON:
    name = host.name_of(body.agent if body else None)
    session = (await host.create(name)).session
    return JSON(_described(name, session.meta), 201)


@router.get(SESSION)
async def session(session_id: str, host: Hosted) -> JSON:
    return JSON(_described(*await host.locate(session_id)))


@router.delete(SESSION, status_code=204)
async def delete_session(session_id: str, host: Hosted) -> Response:
    await host.delete(session_id)
    return Response(status_code=204)


@router.get(f"{SESSION}/messages")
def messages(source: Stored) -> JSON:
    return JSON({"messages": source.log.live})


@router.get(f"{SESSION}/events")
def events(source: Stored) -> JSON:
    return JSON({"events": read_events(source)})


@router.get(f"{SESSION}/calls")
def calls(source: Stored) -> JSON:
    return JSON({"calls": read_call_records(source)})


@router.get(f"{SESSION}/calls/{{call_id}}")
@router.get(f"{SESSION}/agents/{{agent_id}}/calls/{{call_id}}")
def call(source: AgentStored, call_id: str) -> JSON:
    return JSON(reconstruct_call(source, call_id))


@router.get(f"{SESSION}/runs")
@router.get(f"{SESSION}/agents/{{agent_id}}/runs")
def runs(source: AgentStored) -> JSON:
    return JSON({"runs": run_summaries(source)})


@router.get(f"{SESSION}/runs/{{run_id}}")
@router.get(f"{SESSION}/agents/{{agent_id}}/runs/{{run_id}}")
def run(source: AgentStored, run_id: str) -> JSON:
    found = run_outline(source, run_id)
    if found is None:
        raise HTTPException(404, f"There is no run {run_id!r}.")
    outlined = [
        as_data(each) | {"input": {name: getattr(each.input, name) for name in CALL_NAMES}}
        for each in found.calls
    ]
    fields = {name: value for name, value in as_data(found).items() if not name.startswith("_")}
    return JSON(fields | {"calls": outlined, "tools": found.tools, "system_prompt": found.system_prompt})
