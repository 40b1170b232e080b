"""Several servers in front of the same sessions, over HTTP."""

import asyncio
import json

from minimal_agent.testing import call
from tests.plugins.store.fleet.cluster import lines
from tests.support import stalled


async def events(response):
    name = None
    async for line in response.aiter_lines():
        if line.startswith("event: "):
            name = line[7:]
        elif line.startswith("data: "):
            yield name, json.loads(line[6:])


async def next_of(stream, wanted):
    async for name, data in stream:
        if wanted in (name, data.get("type")):
            return data
    raise AssertionError(f"the stream ended with no {wanted}")


async def test_two_servers_stream_answer_and_cancel_one_session(cluster, model, postgres):
    cluster.worker()
    model.add(call("refund", order="a"), "It is done.", stalled("Well"))
    async with cluster.serve() as one, cluster.serve() as other:
        id = (await one.post("/api/sessions")).json()["session_id"]
        path = f"/api/sessions/{id}"
        async with one.stream("POST", f"{path}/chat", json={"message": "Refund it."}) as response:
            stream = events(response)
            question = await next_of(stream, "question")
            await asyncio.sleep(2)  # so that the worker has let go
            assert [each["busy"] for each in (await other.get("/api/sessions")).json()["sessions"]] == [True]
            assert (await other.post(f"{path}/questions/{question['id']}", json={"text": "yes"})).is_success
            rest = [each async for each in stream]
        assert "".join(data["text"] for name, data in rest if name == "delta") == "It is done."
        assert (rest[-1][0], rest[-1][1]["status"], lines("refunded")) == ("done", "completed", ["a"])
        assert (await one.post(f"{path}/commands", json={"line": "/tools off look"})).is_success

        async with other.stream("GET", f"/ui/sessions/{id}/changes") as response:
            page = events(response)
            assert len((await next_of(page, "snapshot"))["messages"]) == 4
            assert (await one.post(f"{path}/queue", json={"message": "And?"})).status_code == 202
            one.process.kill()
            assert "Well" in json.dumps(await next_of(page, "draft"))
            assert (await other.get(f"/ui/sessions/{id}/status")).json()["usage"]["total_tokens"] == 30
            assert (await other.post(f"{path}/cancel")).json() == {"cancelled": True}
            await next_of(page, "idle")
        assert "look" not in [each["function"]["name"] for each in model.requests[-1]["tools"]]
        runs = (await other.get(f"{path}/runs")).json()["runs"]
        assert runs[-1]["status"] == "cancelled"

        postgres.stop()
        refused = await other.post(f"{path}/queue", json={"message": "Anyone?"})
        assert refused.status_code == 503 and "PostgreSQL at" in refused.json()["detail"]


async def test_the_configured_agent_works_with_files_and_a_sub_agent(cluster, model, workspace):
    cluster.worker(None)
    write = call("write_file", file_path="note.txt", content="hello")
    model.add(call("spawn_agents", agents=[{"task": "Write a note."}]), write, "Written.", "All done.")
    async with cluster.serve(None) as server:
        id = (await server.post("/api/sessions")).json()["session_id"]
        path = f"/api/sessions/{id}"
        async with server.stream("POST", f"{path}/chat", json={"message": "Delegate."}) as response:
            stream = events(response)
            question = await next_of(stream, "question")
            await asyncio.sleep(2)
            assert (await server.post(f"{path}/questions/{question['id']}", json={"text": "yes"})).is_success
            assert (await next_of(stream, "done"))["status"] == "completed"
        assert (workspace / "note.txt").read_text() == "hello"
        statuses = [run["status"] for run in (await server.get(f"{path}/runs")).json()["runs"]]
        assert statuses == ["interrupted", "completed"]
        for line in ("/rewind 1", "/rewind yes"):
            reply = await server.post(f"{path}/commands", json={"line": line})
            assert reply.is_success, reply.text
        assert not (workspace / "note.txt").exists()
        assert (await server.get(f"{path}/messages")).json() == {"messages": []}
