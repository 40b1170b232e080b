"""Importing the package puts off what only a working agent needs."""

import subprocess
import sys


def test_importing_an_agent_loads_no_container_and_no_plugin_manager():
    program = "import sys; from minimal_agent import Agent, LLM; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"dependency_injector", "pluggy"} & set(loaded)
