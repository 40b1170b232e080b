"""Runs each program in examples/ against a scripted model."""

import io
import json
import runpy
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from PIL import Image

from minimal_agent.testing import Raw, call

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def load(model, monkeypatch):
    monkeypatch.setenv("LLM_BACKEND_BASE_URL", model.url)
    monkeypatch.setenv("LLM_BACKEND_API_KEY", "test")

    def load(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")

    return load


@pytest.fixture
def run(load, capsys):
    """The lines that an example prints."""

    def run(name, *arguments):
        load(name, *arguments)
        return capsys.readouterr().out.splitlines()

    return run


def said(request):
    return [message["content"] for message in request["messages"]]


def test_each_example_has_a_test_and_is_in_the_manual():
    page = (EXAMPLES.parent / "docs" / "embedding.md").read_text()
    for path in EXAMPLES.glob("*.py"):
        assert f"test_{path.stem}" in globals() and f"examples/{path.name}" in page, path.name


def test_services(model, run):
    model.add(call("list_loans"), "You have Emma.")
    assert run("services") == ["You have Emma."]
    prompt, *_, result = said(model.requests[1])
    assert "helping Ada" in prompt and result == '["Emma"]'


def test_validator(model, run):
    model.add(*(json.dumps({"value": [{"person": "Ada", "cents": cents}]}) for cents in (900, 1000)))
    assert run("validator") == ["[Share(person='Ada', cents=1000)]"]
    assert "add up to 1000" in said(model.requests[1])[-1]


def test_partial_output(model, run):
    model.add('{"title": "Tea", "steps": ["Boil water.", "Steep."]}')
    lines = run("partial_output")
    assert "title='Tea' steps=[]" in lines and lines[-1] == "title='Tea' steps=['Boil water.', 'Steep.']"


def test_handoff(model, run):
    model.add(call("transfer_to_billing"), "One charge is only a hold.")
    assert run("handoff") == ["One charge is only a hold."]
    assert "about invoices" in said(model.requests[1])[0]


def test_agent_as_tool(model, run):
    model.add(call("namer", task="A folding kettle."), "Foldy", "Foldy: tea anywhere.")
    assert run("agent_as_tool") == ["Foldy: tea anywhere."]
    assert said(model.requests[1])[-1] == "A folding kettle." and "Foldy" in said(model.requests[2])[-1]


def test_guardrails(model, run):
    no, yes = '{"value": false}', '{"value": true}'
    model.add(no, yes, "Use arsenic.", yes, "In March.")
    assert run("guardrails") == ["I only talk about gardens.", "Please ask at a garden centre.", "In March."]


def test_forced_tool(model, run):
    model.add(call("file_ticket", title="Stuck lift"))
    assert run("forced_tool") == ["Filed: Stuck lift"]
    assert model.requests[0]["tool_choice"] == "required"


def test_judge(model, run):
    model.add("Bridge news", '{"good": false, "advice": "Add a verb."}')
    model.add("Bridge reopens", '{"good": true, "advice": ""}')
    assert run("judge") == ["Bridge reopens"]
    assert said(model.requests[2])[-2:] == ["Bridge news", "Add a verb."]


@pytest.mark.parametrize(("typed", "result"), [("yes", "Refunded 250."), ("no", "permission denied")])
def test_approval(model, run, monkeypatch, typed, result):
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    model.add(call("refund", amount=250), "Settled.")
    assert run("approval") == ["{'amount': 250} yes or no? Settled."]
    assert said(model.requests[1])[-1].startswith(result)


def test_image_tool(model, run):
    Image.new("RGB", (8, 8)).save("door.png")
    model.add(call("look"), "Nobody.")
    assert run("image_tool", "door.png") == ["Nobody."]
    assert said(model.requests[1])[-1][0]["image_url"]["url"].startswith("data:image/png;base64,iVBOR")


def test_own_database(model, run):
    model.add("Hello, Ada.", "Ada.")
    assert run("own_database", "I am Ada.") + run("own_database", "Who am I?") == ["Hello, Ada.", "Ada."]
    assert said(model.requests[1])[-3:] == ["I am Ada.", "Hello, Ada.", "Who am I?"]
    assert [path.name for path in Path().iterdir()] == ["chat.db"]


ADA, BO, STAFF = ({"authorization": f"Bearer {name}-key"} for name in ("ada", "bo", "staff"))


def send(client, user, text, chat=None):
    reply = client.post("/messages", json={"id": text, "text": text, "chat": chat}, headers=user)
    return [json.loads(line) for line in reply.raise_for_status().text.splitlines()]


def test_web_service(model, load):
    model.add(call("pay", payee="Bo", amount=501), call("pay", payee="Bo", amount=250))
    with TestClient(load("web_service")["app"]) as client:
        assert client.get("/chats", headers={"authorization": "Bearer wrong"}).status_code == 401
        [waiting] = send(client, ADA, "Pay Bo 250.")
    chat = waiting["chat"]
    assert waiting["status"] == "waiting" and "holds only 500" in said(model.requests[1])[-1]

    service = load("web_service")  # as after a restart
    with TestClient(service["app"]) as client:
        assert send(client, ADA, "Any news?", chat) == [{"status": "error", "error": "SessionWaitingError"}]
        [question] = client.get("/approvals", headers=STAFF).json()
        assert question["text"] == "Pay 250 to Bo"
        address, yes = question["url"], {"answer": "yes"}
        assert client.get("/chats", headers=BO).json() == []
        assert client.get("/approvals", headers=ADA).status_code == 403
        assert client.post(address, json=yes, headers=ADA).status_code == 403
        assert client.post(address.replace("/ada/", "/bo/"), json=yes, headers=STAFF).status_code == 404
        hello = {"id": "1", "text": "Hi.", "chat": chat}
        assert client.post("/messages", json=hello, headers=BO).status_code == 404

        model.add("It is paid.")
        for _ in range(2):
            decided = client.post(address, json=yes, headers=STAFF).json()
            assert (decided["text"], decided["calls"][-1]["outcome"]) == ("It is paid.", "ran")
        assert client.get("/stopped", headers=STAFF).json() == []
        assert client.post(address, json={"answer": "no"}, headers=STAFF).status_code == 409
        assert client.get("/approvals", headers=STAFF).json() == []

        model.add(call("pay", payee="Ada", amount=5), "Sent five.")
        *deltas, done = send(client, BO, "Pay Ada 5.")
        assert deltas == [{"delta": "Sent "}, {"delta": "five."}] and done["status"] == "completed"
        assert send(client, BO, "Pay Ada 5.")[-1] == done
        assert "wallet of bo" in said(model.requests[-1])[0]
        assert [each.balance for each in service["ACCOUNTS"].values()] == [250, 35]

        model.add(Raw(b'{"error": {"message": "Bad key."}}', status=401))
        assert send(client, ADA, "Thanks.", chat) == [{"status": "error", "error": "AuthenticationError"}]

        assert client.get("/chats", headers=ADA).json() == [{"chat": chat, "title": "Pay Bo 250."}]
        assert client.delete("/chats", headers=ADA).status_code == 204
        assert [len(client.get("/chats", headers=each).json()) for each in (ADA, BO)] == [0, 1]
