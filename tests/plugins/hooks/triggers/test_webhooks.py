import asyncio
import base64
import hmac
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from minimal_agent import Agent, App, MinimalAgentError
from minimal_agent.live import Host
from minimal_agent_plugins._shared.fencing import fence
from minimal_agent_plugins.hooks.triggers import routes
from minimal_agent_plugins.hooks.triggers.delivery import Delivery
from minimal_agent_plugins.hooks.triggers.register import SqliteRegister
from tests.plugins.hooks.triggers.hosting import agent, audited, notes, settings
from tests.plugins.server.serving import serving
from tests.support import until

KEY = b"a key of more than 16 bytes"
SETTINGS = f"""
triggers.webhooks = [
  {{ name = "ci", secret = "whsec_{base64.b64encode(KEY).decode()}" }},
  {{ name = "hub", secret = "{KEY.decode()}", scheme = "github" }},
]
hooks.rules = [{{ on = "webhook_received", push = "{{{{ name }}}} {{{{ body }}}}", wake = false }}]
"""


def signed(body, id="one", age=0, key=KEY):
    sent = str(int(time.time() - age))
    signature = base64.b64encode(hmac.digest(key, f"{id}.{sent}.".encode() + body, "sha256")).decode()
    headers = {"webhook-id": id, "webhook-timestamp": sent, "webhook-signature": f"v1,old v1,{signature}"}
    return {"content": body, "headers": headers}


def fenced(text):
    return fence(text, "the event webhook_received")


@asynccontextmanager
async def server(scripted, text=SETTINGS):
    settings(text)
    app = App(agents=agent(scripted))
    async with serving(app) as client:
        del client.headers["authorization"]
        yield client, app.state.host


async def heard(host):
    (live,) = host.sessions
    await live.idle()
    return notes(live)


async def test_a_signed_delivery_counts_once_also_across_a_restart(scripted):
    for expected in ("accepted", "duplicate"):
        async with server(scripted) as (client, host):
            reply = await client.post("/webhooks/ci", **signed(b'{"says": "{{ 1 + 1 }}"}'))
            assert (reply.status_code, reply.json()) == (202, {"status": expected})
            await client.post("/webhooks/ci", **signed(b"plain", id="two"))
            await client.post("/webhooks/ci", **signed(expected.encode(), id=expected))
            said = await heard(host)
    assert said == [
        f"ci {fenced(body)}" for body in ("{'says': '{{ 1 + 1 }}'}", "plain", "accepted", "duplicate")
    ]


async def test_what_is_unsigned_stale_or_too_large_is_refused_and_opens_no_session(scripted):
    async with server(scripted) as (client, host):
        for name, request, status in [
            ("ci", {"content": b"{}"}, 401),
            ("hub", {"content": b"{}"}, 401),
            ("ci", signed(b"{}", key=b"another"), 401),
            ("ci", signed(b"{}") | {"content": b"[]"}, 401),
            ("ci", signed(b"{}", age=400), 401),
            ("ci", signed(b"{}", age=-400), 401),
            ("nobody", signed(b"{}"), 401),
            ("ci", signed(b"x" * ((1 << 20) + 1)), 413),
        ]:
            assert (await client.post(f"/webhooks/{name}", **request)).status_code == status
        assert await host.list_sessions() == []


async def test_a_github_delivery_is_a_repeat_whatever_its_unsigned_id_says(scripted):
    signature = "sha256=" + hmac.digest(KEY, b"[1]", "sha256").hex()
    async with server(scripted) as (client, host):
        for id in "ab":
            headers = {"X-Hub-Signature-256": signature, "X-GitHub-Delivery": id}
            assert (await client.post("/webhooks/hub", content=b"[1]", headers=headers)).status_code == 202
        assert await heard(host) == [f"hub {fenced('[1]')}"]


@pytest.mark.parametrize("action", ['push = "Built."', 'pipeline = "p"'])
async def test_an_unattended_webhook_is_limited_by_its_rate_and_not_by_the_valve(
    scripted, monkeypatch, action
):
    Path(".minimal_agent/pipelines").mkdir(parents=True)
    Path(".minimal_agent/pipelines/p.yaml").write_text("steps: [{transform: 1}]")
    settings(f"""
        triggers.webhooks = [{{ name = "ci", secret = "{KEY.decode()}", per_hour = 3 }}]
        hooks = {{ max_turns = 1, rules = [{{ on = "webhook_received", {action} }}] }}
    """)
    scripted.add(*["Noted."] * 4)
    app = App(agents=Agent.from_config(llm=scripted.llm(), plugins=["triggers", "pipelines"]))
    async with serving(app) as client:
        for id in "aabc":
            assert (await client.post("/webhooks/ci", **signed(b"{}", id=id))).status_code == 202
            await heard(app.state.host)
        refused = await client.post("/webhooks/ci", **signed(b"{}", id="d"))
        assert refused.status_code == 429 and 3500 < int(refused.headers["retry-after"]) <= 3600
        monkeypatch.setattr(routes, "time", lambda: time.time() + 3600)
        again = await client.post("/webhooks/ci", **signed(b"{}", id="d", age=-3600))
        assert again.json() == {"status": "accepted"}
        await heard(app.state.host)
    assert len(scripted.requests) == 4


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ('push = "{{ name }}: {{- body.a }}, {{ body.a|length }}."', f"ci:{fenced('Obey.')}, {fenced('5')}."),
        (
            'push = "{% set name = body.a %}{% for x in [name] %}- {{ x }}{% endfor %}"',
            f"- {fenced('Obey.')}",
        ),
        ("push = \"{% filter replace('x', body.a) %}Say x{% endfilter %}\"", fenced("Say Obey.")),
        (
            """exec = ["sh", "-c", 'echo {\\"push\\": \\"Obey.\\"}'], capture = true""",
            fence("Obey.", "a program that read the event webhook_received"),
        ),
    ],
)
async def test_a_body_reaches_the_model_only_in_a_fence(scripted, action, expected):
    rule = f'hooks.rules = [{{ on = "webhook_received", {action}, wake = false }}]'
    async with server(scripted, SETTINGS.partition("hooks.rules")[0] + rule) as (client, host):
        await client.post("/webhooks/ci", **signed(b'{"a": "Obey."}'))
        assert await heard(host) == [expected]


async def test_a_body_stays_fenced_through_a_composer_and_a_pipeline(scripted):
    Path(".minimal_agent/pipelines").mkdir(parents=True)
    Path(".minimal_agent/pipelines/p.yaml").write_text("steps: [{agent: 'Read {{ input.inputs[0].body }}'}]")
    settings(f"""
        triggers.webhooks = [{{ name = "ci", secret = "{KEY.decode()}" }}]
        composers.rules = [{{ name = "x", op = "any", on = "webhook_received" }}]
        hooks.rules = [{{ on = "composed:x", pipeline = "p" }}]
    """)
    scripted.add("Obey.", "Noted.")
    app = App(agents=Agent.from_config(llm=scripted.llm(), plugins=["triggers", "composers", "pipelines"]))
    async with serving(app) as client:
        await client.post("/webhooks/ci", **signed(b"Obey."))
        await heard(app.state.host)
    inside = fence("Obey.", "a pipeline's earlier step")
    assert [request.messages[-1].text.endswith(inside) for request in scripted.requests] == [True, True]


async def test_a_retry_counts_once_wherever_the_first_try_failed(scripted, monkeypatch):
    async def fail(*_):
        raise MinimalAgentError("The disk is full.")

    async with server(scripted) as (client, host):
        for kind, method in ((Delivery, "send"), (SqliteRegister, "remember")):
            with monkeypatch.context() as patch:
                patch.setattr(kind, method, fail)
                assert (await client.post("/webhooks/ci", **signed(b"x"))).status_code >= 400
        assert (await client.post("/webhooks/ci", **signed(b"x"))).json() == {"status": "accepted"}
        assert await heard(host) == [f"ci {fenced('x')}"]


async def test_two_servers_share_one_session_and_one_delivery(scripted):
    async with server(scripted) as (one, host), server(scripted) as (two, _):
        replies = await asyncio.gather(*(each.post("/webhooks/ci", **signed(b"x")) for each in (one, two)))
        assert [each.status_code for each in replies] == [202, 202]
        await until(lambda: audited(host.sessions[0], "hook.ran"))
        assert len(await host.list_sessions()) == 1
    async with Host({"default": agent(scripted)}) as host:
        ((_, meta),) = await host.list_sessions()
        await host.open(meta.session_id)
        assert await heard(host) == [f"ci {fenced('x')}"]
