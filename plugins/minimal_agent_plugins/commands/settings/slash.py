"""`/init`."""

from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand

if TYPE_CHECKING:
    from minimal_agent import LiveSession

TASK = """\
Write AGENTS.md at the root of this project, for a coding agent that is new to it. If there is one, improve \
it in place, and keep what is still true.

First read the README, the build and CI files, some source and tests, and any CLAUDE.md or editor rules. \
Then give:
- the exact commands to set up, build, lint, run all tests and run one test;
- how the code is laid out, where the file names do not show it;
- the conventions and pitfalls that are particular to this project.

Write only what you saw there, with no general advice, in under 60 lines. Change no other file."""


async def _init(live: "LiveSession", wishes: str) -> str:
    if live.session.view.workspace_root is None:
        raise ConfigError("This agent has no workspace to describe.")
    await live.post(f"{TASK}\n\n{wishes}".strip())
    return ""


INIT = SlashCommand("init", "Have the agent write or improve AGENTS.md.", _init, "[WISHES]")
