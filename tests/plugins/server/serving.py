"""A real server on loopback, in the test's own loop."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import httpx2
import uvicorn

from tests.support import until


@asynccontextmanager
async def serving(app, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
        task = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started or task.done())
        url, headers = (
            f"http://127.0.0.1:{listener.getsockname()[1]}",
            {"authorization": f"Bearer {app.token}"},
        )
        try:
            async with httpx2.AsyncClient(
                base_url=url, headers=headers, trust_env=False, timeout=30
            ) as client:
                yield client
        finally:
            server.should_exit = True
            await task


async def events(response):
    """Each server-sent event as (id, name, data)."""
    fields = {}
    async for line in response.aiter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        elif "data" in fields:
            yield fields.get("id"), fields["event"], json.loads(fields["data"])
            fields = {}


async def new_session(client, **body):
    return f"/api/sessions/{(await client.post('/api/sessions', json=body)).json()['session_id']}"


async def chat(client, session, message, **body):
    async with client.stream("POST", f"{session}/chat", json={"message": message, **body}) as response:
        assert response.status_code == 200
        return [(name, data) async for _, name, data in events(response)]
