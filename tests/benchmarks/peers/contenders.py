"""Who is measured, each in an environment of its own."""

import json
import os
import subprocess
import sys
import time
import venv
from dataclasses import dataclass
from pathlib import Path

DRIVERS = Path(__file__).with_name("drivers")
CHECKOUT = Path(__file__).parents[3]
ENVIRONMENTS = CHECKOUT / ".tox" / "peers"
_QUIET = {
    "AGNO_TELEMETRY": "false",
    "LANGSMITH_TRACING": "false",
    "DO_NOT_TRACK": "1",
    "ENABLE_INSTRUMENTATION": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
}
_IMPORT = """
import json, time
cpu, wall = time.process_time(), time.perf_counter()
{}
print(json.dumps(dict(cpu=time.process_time() - cpu, wall=time.perf_counter() - wall)))"""


@dataclass(frozen=True)
class Contender:
    name: str
    driver: str
    imports: str
    """What a user's program starts with."""
    packages: tuple[str, ...]
    saves: bool = True
    variant: str = ""

    @property
    def python(self):
        return ENVIRONMENTS / self.name.removesuffix(f" {self.variant}") / "bin" / "python"

    def install(self):
        if not self.python.exists():
            venv.create(self.python.parents[1], with_pip=True)
        subprocess.run([self.python, "-m", "pip", "install", "-q", *self.packages], check=True)

    def version(self):
        package = self.packages[0].partition("[")[0]
        code = f"from importlib.metadata import version; print(version({package!r}))"
        return subprocess.check_output([self.python, "-c", code], text=True).strip()

    def measure(self, scenario, url, folder):
        """In a new process, with an empty home."""
        script = [DRIVERS / f"use_{self.driver}.py", scenario]
        command = [self.python, *(["-c", _IMPORT.format(self.imports)] if scenario == "import" else script)]
        own = {"MODEL_URL": url, "VARIANT": self.variant, "STARTED": str(time.time())}
        env = {"PATH": os.defpath, "HOME": folder, "TMPDIR": folder, **_QUIET, **own}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{self.name} failed at {scenario}:\n{done.stderr[-2000:]}")
        return json.loads(done.stdout.splitlines()[-1])


_API = "from minimal_agent import LLM, Agent"
OURS = Contender("ours", "minimal_agent", _API, (str(CHECKOUT),))
STANDARD = Contender("ours standard", "minimal_agent", _API, OURS.packages, variant="standard")
FLOOR = Contender("floor", "aiohttp", "import aiohttp", ("aiohttp", "orjson"), saves=False)
PEERS = (
    Contender("mini-agent-kit", "minimal_agent", _API, ("mini-agent-kit", "httpx"), variant="kit"),
    Contender(
        "agent-framework",
        "agent_framework",
        "from agent_framework import Agent; from agent_framework.openai import OpenAIChatCompletionClient",
        ("agent-framework-core", "agent-framework-openai"),
        saves=False,
    ),
    Contender(
        "agno",
        "agno",
        "from agno.agent import Agent; from agno.models.openai import OpenAIChat",
        ("agno", "openai", "sqlalchemy[asyncio]"),
    ),
    Contender(
        "LangGraph",
        "langgraph",
        "from langchain.agents import create_agent; from langchain_openai import ChatOpenAI",
        ("langgraph", "langchain", "langchain-openai", "langgraph-checkpoint-sqlite"),
    ),
    Contender("openai-agents", "openai_agents", "from agents import Agent, Runner", ("openai-agents",)),
    Contender(
        "pydantic-ai",
        "pydantic_ai",
        "from pydantic_ai import Agent; from pydantic_ai.models.openai import OpenAIChatModel",
        ("pydantic-ai-slim[openai]",),
        saves=False,
    ),
)
