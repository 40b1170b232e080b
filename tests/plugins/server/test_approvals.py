"""A deferred question, listed and answered over HTTP."""

import json

from minimal_agent import Agent, App, tool
from minimal_agent.testing import call
from tests.plugins.server.serving import serving
from tests.support import until


async def test_an_app_lists_and_answers_what_a_program_deferred(scripted, cli):
    paid = []

    @tool(needs_permission=True)
    def pay(amount: int) -> None:
        """Pay."""
        paid.append(amount)

    scripted.add(call("pay", amount=9), "Paid.")
    result = await Agent(scripted.llm(), [pay]).ask("Go.", defer=True)
    path, id = f"/api/sessions/{result.session_id}", result.questions[0].id
    [row] = json.loads(cli("sessions", "list", "--json").stdout)
    assert (row["status"], row["questions"][0]["id"]) == ("waiting", id)

    async with serving(App(agents=Agent(scripted.llm(), [pay]))) as client:
        [question] = (await client.get(f"{path}/questions")).json()["questions"]
        [listed] = (await client.get("/api/sessions")).json()["sessions"]
        assert (question["arguments"], listed["status"], listed["busy"]) == ({"amount": 9}, "waiting", False)

        wrong = await client.post(f"{path}/questions/{id}", json={"text": True, "arguments": {"amount": "x"}})
        assert wrong.status_code == 400 and "still open" in wrong.json()["detail"]
        body = {"text": "yes", "arguments": {"amount": 3}, "reason": "A third."}
        statuses = [(await client.post(f"{path}/questions/{id}", json=body)).status_code for _ in range(2)]
        await until(lambda: len(scripted.requests) == 2)

    assert (statuses, paid) == ([200, 409], [3])
    assert "A third." in scripted.requests[1].messages[-1].text
