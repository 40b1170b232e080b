"""Uses what needs storage, on sessions in memory. `test_no_disk.py` runs it in a process of its own."""

import asyncio
from io import BytesIO

from PIL import Image

from minimal_agent import LLM, Agent, SessionManager, tool
from minimal_agent.audit import verify_session
from minimal_agent.llm import ImagePart
from minimal_agent.testing import ModelServer, Reply, ScriptedModel, call

sessions = SessionManager.in_memory()


def agent(steps, tools=(), **arguments):
    model = ScriptedModel(steps)
    return Agent(
        model.llm(), tools, prompt="Hi.", options={"max_tokens": 10}, session_manager=sessions, **arguments
    ), model


@tool(read_only=True)
def report() -> str:
    return "a long line\n" * 20_000


async def audit_sub_agents_offloading_and_media():
    helper, _ = agent(["Helped."], name="helper")
    steps = [call("report"), call("helper", task="Help."), "Done.", "Again."]
    boss, model = agent(steps, [report, helper.as_tool()], plugins=["media"])
    Image.effect_noise((200, 200), 50).save(picture := BytesIO(), "PNG")
    result = await boss.ask([ImagePart.from_bytes(picture.getvalue(), "image/png")])
    await boss.ask("More.", session=result.session_id)
    _, asked, _, offloaded, _, helped, *_ = model.requests[-1].messages
    assert asked.content[0].image_url.url.startswith("data:image/png")
    assert len(offloaded.text) < 50_000 and "Helped." in helped.text
    session = await boss.load_session(result.session_id)
    assert len(session.records.names("data")) == 2
    for where in (session, session.session_dir):
        checked = verify_session(where)
        assert (checked.problems, checked.verified) == ([], 5)
    assert sessions.read_messages(sessions.fork_session(session.view))[-1].text == "Again."


async def deferred_approval():
    refunded = []

    @tool(needs_permission=True)
    def refund(amount: int) -> str:
        refunded.append(amount)
        return "Refunded."

    clerk, _ = agent([call("refund", amount=5), "Done."], [refund])
    waiting = await clerk.ask("Refund.", defer=True)
    assert (waiting.status, refunded) == ("waiting", [])
    done = await clerk.answer(waiting.session_id, waiting.questions[0].id, "yes")
    assert (done.text, refunded) == ("Done.", [5])


async def caps():
    @tool
    def step() -> str:
        return "Stepped."

    stepping = Reply(calls=[call("step")], usage=(3000, 10))
    limited, model = agent(lambda _: stepping, [step], config={"budget": {"run_tokens": 5000}})
    result = await limited.ask("Go.")
    assert (result.status, len(model.requests)) == ("limit", 2) and "run_tokens" in result.reason
    limited, _ = agent(
        lambda _: Reply("Done.", usage=(3000, 10)), config={"budget": {"session_tokens": 5000}}
    )
    session_id = (await limited.ask("Go.")).session_id
    later = [(await limited.ask("Go.", session=session_id)).status for _ in range(2)]
    assert later == ["completed", "limit"]


async def a_priced_model_over_http():
    with ModelServer(["Done."]) as server:
        llm = LLM("gpt-4o", backend="openai", base_url=server.url, api_key="test")
        result = await Agent(llm, session_manager=sessions).ask("Go.")
    assert result.usage.cost_usd > 0


if __name__ == "__main__":
    for part in (audit_sub_agents_offloading_and_media, deferred_approval, caps, a_priced_model_over_http):
        asyncio.run(part())
    print("all worked")
