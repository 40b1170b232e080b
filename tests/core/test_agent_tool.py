"""An agent as another agent's tool."""

from dataclasses import dataclass

import pytest

from minimal_agent import Agent, ConfigError, Inject, Retry, tool
from minimal_agent.audit import Source, verify_session
from minimal_agent.testing import ScriptedModel, call

TASK = call("clerk", task="Pay Ann.")


@dataclass
class Bank:
    paid: list


@tool(needs_permission=True)
def pay(amount: int, bank: Inject[Bank]):
    """Pay."""
    bank.paid.append(amount)
    return "paid"


def office(steps, **arguments):
    model = ScriptedModel(steps)
    clerk = Agent(model.llm(), [pay], name="clerk", prompt="You pay.")
    return Agent(model.llm(), [clerk.as_tool(**arguments)]), model


async def test_it_is_a_recorded_sub_agent_with_the_runs_services_and_a_typed_answer():
    steps = [TASK, call("pay", amount=5), '{"value": [5]}', "Done."]
    boss, model = office(steps, description="Pays people.", output=list[int])
    bank, session = Bank([]), await boss.create_session()
    result = await boss.ask(
        "Go.", session=session, services={Bank: bank}, permission_callback=lambda *_: True
    )
    assert bank.paid == [5] and result.usage.total_tokens == 60
    assert model.requests[0].tools[0].description == "Pays people."
    assert model.requests[-1].messages[-1].text == "[5]"
    assert len(Source.of(session).children()) == 1 and verify_session(session).problems == []


async def test_its_approval_is_deferred_to_the_caller_and_the_call_runs_once():
    boss, model = office([TASK, call("pay", amount=5), "Paid.", "Done."])
    services = {Bank: Bank([])}
    result = await boss.ask("Go.", defer=True, services=services)
    (question,) = result.questions
    assert (result.status, question.tool, question.arguments) == ("waiting", "pay", {"amount": 5})
    result = await boss.answer(result.session_id, question.id, "yes", services=services)
    assert result.text == "Done." and services[Bank].paid == [5]
    model.assert_done()


async def test_the_callers_model_is_told_when_it_stops_short():
    boss, model = office([TASK, call("pay", amount=5), "It failed."], max_turns=1)
    await boss.ask("Go.", services={Bank: Bank([])})
    assert (
        model.requests[-1].messages[-1].text.startswith("tool error: clerk did not finish. Stopped after 1")
    )


async def test_a_bug_in_its_validator_is_raised_and_a_refused_answer_is_the_models_to_hear():
    def refuse(text):
        raise Retry("No.")

    boss, _ = office([TASK, "Paid."], validate=lambda text: {}[text])
    with pytest.raises(KeyError, match="Paid"):
        await boss.ask("Go.", services={Bank: Bank([])})
    boss, model = office([TASK, "Paid.", "It failed."], validate=refuse, output_retries=0)
    await boss.ask("Go.", services={Bank: Bank([])})
    assert model.requests[-1].messages[-1].text.startswith("tool error:")


async def test_what_another_agents_prompt_or_validator_needs_is_missed_before_any_call():
    def prompt(bank: Bank):
        return "Pay."

    def check(text, bank: Bank):
        pass

    model = ScriptedModel(["Fine."] * 5)
    llm = model.llm()
    clerk = Agent(llm, name="clerk", prompt=prompt)
    for agent in (
        Agent(llm, handoffs=[clerk]),
        Agent(llm, [clerk.as_tool()]),
        Agent(llm, [Agent(llm, name="front", handoffs=[clerk]).as_tool()]),
        Agent(llm, [Agent(llm, name="plain").as_tool(validate=check)]),
    ):
        with pytest.raises(ConfigError, match="needs a Bank"):
            await agent.ask("Go.")
        await agent.ask("Go.", services={Bank: Bank([])})
    await Agent(llm, handoffs=[Agent(llm, name="b", services={Bank: Bank([])}, handoffs=[clerk])]).ask("Go.")
    assert len(model.requests) == 5


def test_mistakes_show_when_the_tool_is_made():
    agent = Agent(ScriptedModel().llm())
    with pytest.raises(ConfigError, match="needs a name"):
        agent.as_tool()
    with pytest.raises(ConfigError, match="description"):
        agent.as_tool(name="a", descripton="b")
    with pytest.raises(ConfigError, match="Agent"):
        agent.as_tool(name="a", output=Agent)
