"""A conversation that the caller keeps."""

import base64
import io
import json

import pytest
from PIL import Image

from minimal_agent import Agent, ConfigError, Context, Role, SessionManager, load_messages, tool
from minimal_agent.audit import verify_session
from minimal_agent.llm import ImagePart, ImageUrl, TextPart
from minimal_agent.testing import ScriptedModel, call
from minimal_agent_plugins.replay.api import assert_replays
from tests.support import add, texts, user

FORMS = {
    "messages": lambda result: result.messages,
    "text": lambda result: result.messages_json,
    "bytes": lambda result: result.messages_json.encode(),
    "dicts": lambda result: json.loads(result.messages_json),
    "rows": lambda result: (each.model_dump_json() for each in result.messages),
}


@pytest.mark.parametrize("form", FORMS)
async def test_the_model_sees_a_history_as_it_would_the_session(form):
    model = ScriptedModel([call("add", a=1, b=2), "Três.", "Six.", "Six."])
    agent = Agent(model.llm(), [add])
    first = await agent.ask("1 + 2?")
    second = await agent.ask("Twice?", history=FORMS[form](first))
    await agent.ask("Twice?", session=first.session_id)

    assert model.requests[2].messages == model.requests[3].messages
    assert second.session_id != first.session_id
    assert texts(second.new_messages) == ["Twice?", "Six."]
    assert second.messages == first.messages + second.new_messages
    folder = agent.session_manager.base_dir / second.session_id
    assert verify_session(folder).ok and assert_replays(agent, folder).matched == 1


async def test_a_chat_is_kept_as_one_row_for_each_turn():
    agent = Agent(ScriptedModel(["A.", "B.", "C."]).llm(), session_manager=SessionManager.in_memory())
    rows = []
    for prompt in "abc":
        rows.append((await agent.ask(prompt, history=rows)).new_messages_json)
    assert texts(load_messages(rows)) == ["a", "A.", "b", "B.", "c", "C."]


async def test_new_messages_leave_out_what_another_handle_added():
    agent = Agent(ScriptedModel(["A.", "B."]).llm())
    session = await agent.create_session()
    await agent.ask("a", session=session.session_id)
    result = await agent.ask("b", session=session)
    assert (texts(result.messages), texts(result.new_messages)) == (["a", "A.", "b", "B."], ["b", "B."])


async def test_an_image_travels_with_the_messages():
    Image.new("RGB", (2, 2)).save(png := io.BytesIO(), "PNG")
    image = ImagePart(
        image_url=ImageUrl(url=f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}")
    )
    model = ScriptedModel(["Black.", "Small."])
    agent = Agent(model.llm(), plugins=["media"])
    first = await agent.ask([TextPart(text="Colour?"), image])
    await agent.ask("Size?", history=first.messages_json)
    assert model.requests[1].messages[1].content[1] == image


async def test_a_long_result_travels_whole_and_is_shortened_again():
    text = "a " * 20_000 + "needle" + " z" * 20_000
    dump = tool(name="dump")(lambda: text)
    search = call("read_result", id="r1", search="needle")
    model = ScriptedModel([call("dump"), call("read_result", id="r1"), "Long.", search, "Found."])
    agent = Agent(model.llm(), [dump], plugins=["offload"])
    first = await agent.ask("Dump.")
    assert first.messages[2].text == text
    await agent.ask("Find it.", history=first.messages_json)
    assert model.requests[3].messages[:6] == model.requests[2].messages
    assert "needle" in model.requests[4].messages[-1].text and len(model.requests[4].messages[3].text) < 9000


async def test_a_history_only_begins_a_session():
    agent = Agent(ScriptedModel(["Hello."]).llm())
    session = await agent.create_session()
    again = user("Hi.")
    result = await agent.ask(None, session=session, history=[again, again])
    assert (len(result.messages), texts(result.new_messages)) == (3, ["Hello."])
    with pytest.raises(ConfigError, match="only one of the two"):
        await agent.ask("More.", session=session, history=result.messages)
    assert len(session.view.transcript) == 3


async def test_a_call_with_no_result_in_a_history_is_not_run():
    ran = []

    @tool
    def refund() -> None:
        ran.append(True)

    history = [user("Refund."), {"role": "assistant", "tool_calls": [{"id": "c1", "name": "refund"}]}]
    model = ScriptedModel(["No."])
    await Agent(model.llm(), [refund]).ask("Well?", history=history)
    assert not ran
    assert [each.role for each in model.requests[0].messages[2:]] == [Role.ASSISTANT, Role.TOOL, Role.USER]


async def test_a_history_is_redacted_as_any_message_is():
    class Redacting(Context):
        def add(self, msg):
            super().add(msg.model_copy(update={"content": msg.text.replace("hunter2", "***")}))

    agent = Agent(ScriptedModel(["Fine."]).llm(), context_cls=Redacting)
    result = await agent.ask("Hi.", history=[user("It is hunter2.")])
    assert result.messages[0].text == "It is ***."


@pytest.mark.parametrize(
    ("history", "words"),
    [
        (["Hello"], "not JSON"),
        ([{"role": "user", "content": "a"}, {"role": "bot", "content": "b"}], "Message 2 .* role"),
        ([{"role": "user", "text": "a"}], "Message 1 .* no 'content'"),
        ('["Hello"]', "not JSON"),
        (7, "Message 1"),
    ],
)
async def test_a_history_that_cannot_be_read_makes_no_session(history, words):
    agent = Agent(ScriptedModel().llm())
    with pytest.raises(ConfigError, match=words):
        await agent.ask("Hi.", history=history)
    assert not await agent.list_sessions()
