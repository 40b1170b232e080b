"""Score the embedded model on users' own tools: `python -m tests.evals.own_tools`."""

import asyncio
import contextlib
import functools
import logging
import statistics
import sys
import tempfile
import time

import click

from minimal_agent import LLM, Agent, tool
from tests.evals.own_tools_data import held_out, tuning

TARGET = 10
HELD_OUT = {"one tool": held_out.ONE_TOOL, "two steps": held_out.TWO_STEPS}
TUNING = {"one tool": tuning.ONE_TOOL, "two steps": tuning.TWO_STEPS, "no tool": tuning.NO_TOOL}


def recording(function, calls):
    @functools.wraps(function)
    def recorded(**arguments):
        result = function(**arguments)
        calls.append((function.__name__, arguments))
        return result

    return tool(recorded)


async def ask(question, model):
    """Ask as the README's stock.py does, so that the built-in tools are on offer too."""
    calls = []
    tools = [recording(function, calls) for function in question.tools]
    with tempfile.TemporaryDirectory() as workspace, contextlib.chdir(workspace):
        agent = Agent.from_config(llm=LLM(model, backend="local"), tools=tools, max_turns=5)
        async with await agent.create_session() as session:
            answer = (await agent.ask(question.ask, session=session)).text or ""
            tried = [call for message in session.context.store for call in message.tool_calls or ()]
    solved = question.is_solved(answer, calls) and bool(question.needs or not tried)
    return solved, [f"{call.name}({call.arguments})" for call in tried], answer


async def score(kind, questions, model):
    total, seconds = 0, []
    for question in questions:
        began = time.monotonic()
        solved, tried, answer = await ask(question, model)
        seconds.append(time.monotonic() - began)
        total += solved
        click.echo(f"{'pass' if solved else 'FAIL'} {seconds[-1]:5.1f} s  {question.ask}")
        click.echo(f"{'':14}{', '.join(tried) or 'no tool'}: {answer[:200]!r}")
    click.echo(f"{kind}: {total} of {len(questions)}, median {statistics.median(seconds):.0f} s\n")
    return total


@click.command(help=__doc__)
@click.option("--model", default="auto", show_default=True)
@click.option("--tune", is_flag=True, help="Ask the tuning questions, and not the held-out ones.")
def main(model, tune):
    logging.disable()  # a wrong guess at an argument would log a traceback
    sets = TUNING if tune else HELD_OUT
    scores = {kind: asyncio.run(score(kind, questions, model)) for kind, questions in sets.items()}
    sys.exit(not tune and scores["one tool"] < TARGET)


if __name__ == "__main__":
    main()
