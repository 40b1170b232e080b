"""Keeps the model's state after its profile's prompt and the tools on disk, for the next process."""

import asyncio
import hashlib
import json
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2
import xllamacpp
from filelock import FileLock

from minimal_agent.llm import Message, Role

from . import background, smollm
from .disk import publish
from .progress import notice
from .server import Server

_KEPT = 4

_lock = threading.Lock()
_priming: dict[Server, Future[None]] = {}


async def prime(server: Server, body: bytes, messages: Sequence[Message]) -> None:
    """What every request waits for. Only a server's first one does any work.

    So the state is saved before the server has seen a conversation, and never holds one.
    """
    if server.pid != os.getpid():
        return
    with _lock:
        if server not in _priming:
            _priming[server] = background.start(lambda: _restore_or_save(server, body, messages[0]))
    await asyncio.wrap_future(_priming[server])


def _restore_or_save(server: Server, body: bytes, first: Message) -> None:
    """llama.cpp uses only as much of a state as matches a request, and a failure here only costs time."""
    family = smollm.family_of(server.model)
    # A prompt of the user's own may be private, and need not come again.
    if family is None or first != Message(role=Role.SYSTEM, content=family.profile.prompt):
        return
    request = json.loads(body)
    opening = {"messages": [request["messages"][0], {"role": "user", "content": ""}]}
    opening["tools"] = request.get("tools", [])
    auth = {"Authorization": f"Bearer {server.key}"}
    with (
        suppress(OSError, httpx2.HTTPError),
        httpx2.Client(base_url=server.url, headers=auth, timeout=None, trust_env=False) as client,
    ):

        def post(path: str, **fields: Any) -> Any:
            background.stop_if_exiting()
            return client.post(path, json=fields).raise_for_status().json()

        prompt = post("/apply-template", **opening)["prompt"]
        key = _key(server, prompt)
        for state in server.states.glob(f"{key}-*.state"):
            # llama.cpp aborts the whole process on a damaged state.
            if state.name == _file_name(key, state):
                post("/slots/0?action=restore", filename=state.name)
                return
            state.unlink()

        server.states.mkdir(parents=True, exist_ok=True)
        notice("Preparing the model's prompt. Later runs start faster.")
        post("/completion", prompt=prompt, n_predict=0)
        partial = server.states / "state.partial"
        with FileLock(server.states / ".lock", blocking=False):
            try:
                saved = post("/slots/0?action=save", filename=partial.name)
                if saved["n_written"] == partial.stat().st_size > 0:
                    publish(partial, server.states / _file_name(key, partial))
            finally:
                partial.unlink(missing_ok=True)
            for old in sorted(server.states.glob("*.state"), key=lambda file: file.stat().st_mtime)[:-_KEPT]:
                old.unlink()


def _key(server: Server, prompt: str) -> str:
    weights = server.model.stat()
    identity = [xllamacpp.__version__, str(server.model), weights.st_size, weights.st_mtime_ns, prompt]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:24]


def _file_name(key: str, state: Path) -> str:
    with state.open("rb") as file:
        return f"{key}-{hashlib.file_digest(file, 'sha256').hexdigest()[:24]}.state"
