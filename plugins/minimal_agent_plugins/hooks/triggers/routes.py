"""`POST /webhooks/NAME`. The server's token does not cover it: the signature does."""

import base64
import hmac
import math
from collections.abc import Mapping
from time import time
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from pydantic_core import from_json

from minimal_agent_plugins.hooks.api import stable_id
from minimal_agent_plugins.server.api import SIGNED
from minimal_agent_plugins.server.live.api import Host

from .background import triggers_of
from .config import PLAN, Webhook
from .delivery import Delivery
from .reception import WEBHOOK

MAX_BODY = 1 << 20
TOLERANCE_SECONDS = 300
BUSY_SECONDS = 2
"""How long a sender waits for a session that another process holds."""

router = APIRouter(prefix=SIGNED.rstrip("/"))


@router.post("/{name}", status_code=202)
async def receive(name: str, request: Request) -> dict[str, str]:
    body = bytearray()
    async for chunk in request.stream():
        if len(body) + len(chunk) > MAX_BODY:
            raise HTTPException(413, f"A webhook's body is limited to {MAX_BODY >> 20} MiB.")
        body += chunk
    found = _find(request.app.state.host, name)
    sent_id = found and _verified(found[0], request.headers, bytes(body))
    if not (found and sent_id):  # one answer, so that names cannot be probed
        raise HTTPException(401, "There is no such webhook, or the signature is wrong.")
    hook, agent, delivery = found
    id, register = stable_id(hook.identity, sent_id), delivery.register
    if await register.knows(hook.identity, id, time()):
        return {"status": "duplicate"}
    if wait := await register.admit(hook.identity, id, time(), hook.per_hour, 3600):
        problem = f"This webhook takes {hook.per_hour} deliveries an hour (per_hour)."
        raise HTTPException(429, problem, {"Retry-After": str(math.ceil(wait))})
    data = {"id": id, "fields": {"name": name, "id": sent_id, "body": _parsed(bytes(body))}}
    await delivery.send(await delivery.own_session(hook, agent), WEBHOOK, data, BUSY_SECONDS)
    # Only now. After a crash before this, the sender's retry goes to the session, which knows the id.
    await register.remember(hook.identity, id, time(), math.inf)
    return {"status": "accepted"}


def _find(host: Host, name: str) -> tuple[Webhook, str, Delivery] | None:
    for agent in host.agents.values():
        if (triggers := triggers_of(agent)) and (delivery := triggers.deliveries.get(host)):
            hook = delivery.current.get(PLAN).webhooks.get(name)
            if hook and (owner := delivery.agent_of(hook)):
                return hook, owner, delivery
    return None


def _verified(hook: Webhook, headers: Mapping[str, str], body: bytes) -> str | None:
    """The delivery's id."""

    def header(name: str) -> bytes:
        return headers.get(name, "").encode("latin-1")

    if hook.scheme == "github":
        # Only the body is signed, so it alone tells a replay.
        digest = hmac.digest(hook.key, body, "sha256").hex()
        right = hmac.compare_digest(header("x-hub-signature-256"), f"sha256={digest}".encode())
        return hmac.digest(hook.key, digest.encode(), "sha256").hex()[:32] if right else None
    id, sent = header("webhook-id"), header("webhook-timestamp")
    wanted = b"v1," + base64.b64encode(hmac.digest(hook.key, b".".join((id, sent, body)), "sha256"))
    if not (id and any(hmac.compare_digest(each, wanted) for each in header("webhook-signature").split())):
        return None
    if not (sent.isdigit() and len(sent) < 15 and abs(time() - int(sent)) <= TOLERANCE_SECONDS):
        raise HTTPException(401, f"webhook-timestamp must be within {TOLERANCE_SECONDS} seconds of now.")
    return id.decode("latin-1")


def _parsed(body: bytes) -> Any:
    try:
        return from_json(body, allow_inf_nan=False)  # it limits nesting
    except ValueError:
        return body.decode(errors="replace")
