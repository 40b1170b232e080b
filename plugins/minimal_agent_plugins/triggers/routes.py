"""`POST /webhooks/NAME`. The server's token does not cover it: the signature does."""

import asyncio
import base64
import hmac
import math
from collections.abc import Mapping
from time import time
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from pydantic_core import from_json

from minimal_agent.live import Host

from ..hooks.api import HookEvent
from ..server.api import SIGNED, Hosted
from . import register
from .background import Triggers
from .config import PLAN, Webhook
from .delivery import Delivery

MAX_BODY = 1 << 20
TOLERANCE_SECONDS = 300
RETRIED_SECONDS = 7 * 86400
"""How long a sender may go on retrying one id."""

router = APIRouter(prefix=SIGNED.rstrip("/"))


@router.post("/{name}", status_code=202)
async def receive(name: str, request: Request, host: Hosted) -> dict[str, str]:
    body = bytearray()
    async for chunk in request.stream():
        if len(body) + len(chunk) > MAX_BODY:
            raise HTTPException(413, f"A webhook's body is limited to {MAX_BODY >> 20} MiB.")
        body += chunk
    found = _find(host, name)
    signed = found and _verified(found[0], request.headers, bytes(body))
    if not (found and signed):  # one answer, so that names cannot be probed
        raise HTTPException(401, "There is no such webhook, or the signature is wrong.")
    (hook, delivery), (id, seconds) = found, signed
    if not await asyncio.to_thread(register.claim, hook.identity, id, time(), seconds):
        return {"status": "duplicate"}
    try:
        if wait := await asyncio.to_thread(register.admit, hook.identity, time(), hook.per_hour, 3600):
            problem = f"This webhook takes {hook.per_hour} deliveries an hour (per_hour)."
            raise HTTPException(429, problem, {"Retry-After": str(math.ceil(wait))})
        async with delivery.own_session(hook) as live, live.session.scope.held():
            fields = {"name": name, "id": id, "body": _parsed(bytes(body))}
            delivery.emit(live, HookEvent("webhook_received", fields, paced=True))
    except BaseException:
        await asyncio.to_thread(register.release, hook.identity, id)  # so that the sender's retry counts
        raise
    return {"status": "accepted"}


def _find(host: Host, name: str) -> tuple[Webhook, Delivery] | None:
    for agent in host.agents.values():
        for _, each in agent.runtime.shared_components("register_background"):
            if isinstance(each, Triggers) and (delivery := each.deliveries.get(host)):
                hook = delivery.current.get(PLAN).webhooks.get(name)
                if hook and delivery.agent_of(hook):
                    return hook, delivery
    return None


def _verified(hook: Webhook, headers: Mapping[str, str], body: bytes) -> tuple[str, float] | None:
    """The delivery's id, and how long to remember it."""

    def header(name: str) -> bytes:
        return headers.get(name, "").encode("latin-1")

    if hook.scheme == "github":
        # Only the body is signed, so it alone tells a replay, and for good.
        digest = hmac.digest(hook.key, body, "sha256").hex()
        right = hmac.compare_digest(header("x-hub-signature-256"), f"sha256={digest}".encode())
        return (hmac.digest(hook.key, digest.encode(), "sha256").hex()[:32], math.inf) if right else None
    id, sent = header("webhook-id"), header("webhook-timestamp")
    wanted = b"v1," + base64.b64encode(hmac.digest(hook.key, b".".join((id, sent, body)), "sha256"))
    if not (id and any(hmac.compare_digest(each, wanted) for each in header("webhook-signature").split())):
        return None
    if not (sent.isdigit() and len(sent) < 15 and abs(time() - int(sent)) <= TOLERANCE_SECONDS):
        raise HTTPException(401, f"webhook-timestamp must be within {TOLERANCE_SECONDS} seconds of now.")
    return id.decode("latin-1"), RETRIED_SECONDS


def _parsed(body: bytes) -> Any:
    try:
        return from_json(body, allow_inf_nan=False)  # it limits nesting
    except ValueError:
        return body.decode(errors="replace")
