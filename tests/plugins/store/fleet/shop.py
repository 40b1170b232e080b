"""An application that knows nothing of fleets."""

import asyncio
import os
from pathlib import Path

from minimal_agent import LLM, Agent, Context, tool


@tool
async def ship(order: str, seconds: float = 0) -> str:
    """Has an effect that must not be repeated."""
    with Path("shipped").open("a") as file:
        file.write(f"{order}\n")
    await asyncio.sleep(seconds)
    return f"shipped by {os.getpid()}"


@tool(read_only=True)
async def look(seconds: float = 0) -> str:
    """Has none."""
    await asyncio.sleep(seconds)
    return f"seen by {os.getpid()}"


@tool(needs_permission=True)
async def refund(order: str) -> str:
    """Needs consent."""
    with Path("refunded").open("a") as file:
        file.write(f"{order}\n")
    return "refunded"


class Discreet(Context):
    def add(self, msg):
        if isinstance(msg.content, str):
            msg = msg.model_copy(update={"content": msg.content.replace("hunter2", "***")})
        super().add(msg)


def make(**options):
    defaults = {"context_cls": Discreet, "workspace_root": Path.cwd(), "prompt": "Run the shop."}
    return Agent(LLM.from_config(), [ship, look, refund], **defaults | options)


def __getattr__(name):
    if name == "agent":
        return make()
    if name == "with_files":
        return make(plugins=["files"])
    if name == "asking":
        return make(plugins=["ask_user"])
    if name == "renamed":
        return {"other": make()}
    raise AttributeError(name)
