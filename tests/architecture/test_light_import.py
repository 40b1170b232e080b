"""Importing the package, and a first answer, each put off what they do not need."""

import subprocess
import sys

from minimal_agent.testing import call

FIRST_ANSWER = """
import gc, sys
sys.modules["pydantic_settings"] = None  # dependency-injector imports it wherever it is installed
from minimal_agent import LLM, Agent

def double(number: int) -> int:
    "Double a number."
    return 2 * number

agent = Agent(LLM("gpt-4o", backend="openai", base_url=sys.argv[1], api_key="key"), [double])
assert agent.ask_sync("Double 2.").text == "4" and gc.isenabled()
print(*sys.modules)
"""
HEAVY = {
    "click",
    "fastapi",
    "genai_prices",
    "httpcore2",
    "httpx2",
    "importlib_metadata",
    "jsonschema",
    "openai",
    "PIL",
    "psutil",
    "regex",
    "tomllib",
    "tree_sitter",
    "wcmatch",
    "minimal_agent_plugins.models.local.connection",
}


def test_importing_an_agent_loads_no_container_and_no_plugin_manager():
    program = "import sys; from minimal_agent import Agent, LLM; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"dependency_injector", "pluggy"} & set(loaded)


def test_a_first_answer_loads_no_heavy_library_that_it_does_not_use(model):
    for _ in range(2):  # the first of a user's programs makes the ledger and looks the price up
        model.add(call("double", number=2), "4")
        loaded = subprocess.check_output([sys.executable, "-c", FIRST_ANSWER, model.url], text=True).split()
    assert "aiohttp" in loaded
    assert HEAVY.intersection(loaded) == set()
