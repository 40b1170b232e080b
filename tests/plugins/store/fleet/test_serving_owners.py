"""Owners of a server whose turns run on workers."""

import pytest

from minimal_agent import App, ConfigError
from minimal_agent.testing import call
from tests.plugins.server.serving import new_session, serving
from tests.plugins.server.test_owners import by_header, sign_in, until_question
from tests.plugins.store.fleet import shop
from tests.support import until


async def test_a_worker_runs_an_owners_session_and_no_other_user_finds_it(cluster, model):
    cluster.worker()
    model.add(call("refund", order="a"))
    with pytest.raises(ConfigError, match="run on workers"):
        App(agents=shop.make(), auth=by_header, services=lambda owner: {})
    app = App(agents=shop.make(), auth=by_header)
    async with serving(app) as client:
        sign_in(client, "alice")
        session = await new_session(client)
        question = await until_question(client, session, "Refund it.")
        [listed] = (await client.get("/api/sessions")).json()["sessions"]
        assert listed["owner"] == "alice"
        for user in ("bob", None):
            sign_in(client, user)
            assert (await client.get("/api/sessions")).json() == {"sessions": []}
            answered = await client.post(f"{session}/questions/{question['id']}", json={"text": "yes"})
            assert answered.status_code == 404

        sign_in(client, "alice")
        model.add("Not refunded.", "Tried.")
        await client.post(f"{session}/questions/{question['id']}", json={"text": "no"})
        [live] = app.state.host.sessions
        await until(lambda: live.session.view.transcript[-1].text == "Not refunded." and not live.busy)
        await until(lambda: not live.session.records.held())
        first, _ = (await client.get(f"{session}/calls")).json()["calls"]
        tries = f"{session.replace('/api/', '/ui/')}/calls/{first['call_id']}/tries"
        (await client.post(tries, json={"system": "Be kind."})).raise_for_status()
        assert [each["reply"]["text"] for each in (await client.get(tries)).json()["tries"]] == ["Tried."]
