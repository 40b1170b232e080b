"""What mypy and pyright make of a user's program."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = """\
from typing import Literal, assert_type

from pydantic import BaseModel

from minimal_agent import Agent, AskResult


class Item(BaseModel):
    price: int


class Refusal(BaseModel):
    why: str


async def prompt(item: Item) -> str:
    return "Sell."


def cheap(item: Item, refusal: Refusal) -> None: ...


def polite(text: str) -> None: ...


async def main() -> None:
    agent = Agent("openai:gpt", prompt=prompt, options={"temperature": 0})
    item = await agent.ask("", output=Item, services={Item: Item(price=1)}, max_turns=2, timeout=9)
    assert_type(item, AskResult[Item])
    assert_type((await agent.ask("", history=item.messages)).output, str)
    assert_type((await agent.ask("", output=list[Item], history=[item.messages_json])).output, list[Item])
    assert_type((await agent.ask("", output=Item | Refusal)).output, Item | Refusal)
    assert_type((await agent.ask("", output=Literal["yes", "no"])).output, Literal["yes", "no"])
    assert_type(agent.ask_sync("", output=Item, history=[{"role": "user", "content": ""}]).output, Item)
    assert_type(agent.ask_sync("").output, str)
    assert_type((await agent.answer("s", "q", "yes", output=Item)).output, Item)
    assert_type((await agent.ask("", output=Item, validate=cheap, id=7)).output, Item)
    assert_type((await agent.ask("", output=Item, validate=[cheap, lambda item: item.price])).output, Item)
    assert_type((await agent.ask("", validate=polite)).output, str)
    assert_type((await agent.ask("", output=Item, validate=lambda item: item.price)).output, Item)
    async for event in agent.stream("", output=Item):
        if isinstance(event, AskResult):
            assert_type(event.output, Item)

    print(item.output.prise)  # refused
    await agent.ask("", output=Refusal, validate=cheap)  # refused
    print(item.outptu)  # refused
    Agent("openai:gpt", options={"temprature": 0})  # refused
    await agent.ask("", options={"temprature": 0})  # refused
    await agent.ask("", options={"temperature": "hot"})  # refused
    await agent.ask("", max_turn=2)  # refused
    agent.ask_sync("", sesion="s")  # refused
    agent.stream("", servises={})  # refused
    await agent.answer("s", "q", "yes", histroy=[])  # refused
    await agent.attach(efort="low")  # refused
"""


def check(*command):
    return subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True, check=False)


def mypy(folder):
    # The packages' own errors are another check's to find.
    paths = f"mypy_path = {ROOT / 'core'},{ROOT / 'plugins'}"
    (folder / "mypy.ini").write_text(f"[mypy]\nstrict = True\nfollow_imports = silent\n{paths}\n")
    done = check("mypy", "--config-file", folder / "mypy.ini", folder / "program.py")
    return {int(line) for line in re.findall(r"program\.py:(\d+): error", done.stdout)}, done


def pyright(folder):
    settings = {"include": ["program.py"], "extraPaths": [str(ROOT / "core"), str(ROOT / "plugins")]}
    (folder / "pyrightconfig.json").write_text(json.dumps(settings))
    # With `--outputjson` it does not look for a newer release, so it needs no network.
    done = check("pyright", "--outputjson", "--pythonpath", sys.executable, "--project", folder)
    return {
        each["range"]["start"]["line"] + 1 for each in json.loads(done.stdout)["generalDiagnostics"]
    }, done


@pytest.mark.timeout(300)
@pytest.mark.parametrize("checker", [mypy, pyright])
def test_the_output_is_inferred_and_what_is_misspelt_is_refused(checker, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    refused, done = checker(tmp_path)
    expected = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# refused")}
    assert refused == expected, done.stdout + done.stderr
