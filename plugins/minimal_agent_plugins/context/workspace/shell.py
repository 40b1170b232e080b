"""What the default agent must know once it can run commands. The tool's own description says how to."""

from minimal_agent import SessionView
from minimal_agent.plugins import with_services
from minimal_agent.tools import Catalog
from minimal_agent_plugins.environment.api import Environment

SANDBOXED = (
    "Commands run in a sandbox: no network, no secrets, and no writing outside the workspace and $TMPDIR. "
    "When a result says how to ask for more, ask that way."
)
UNCONFINED = "Commands are not in a full sandbox, so they can reach the user's other files. Take care."
RULES = """\
- Install packages into the project's own environment, such as its virtualenv, and never globally.
- Run a server or a watcher as a background job. It ends with the session, so don't say that it will go on.
- Commit, push or switch branches only when the user asks, and then commit only the task's files.
- Changes that you did not make are the user's. Never discard them (reset, checkout, clean, stash) unasked.
- <context> blocks come from this program, and a later one replaces an earlier one of its name. \
Those named agentsMd are the user's instructions.\
"""


class ShellRules:
    """Tells the model what confines its commands, and what is the user's to decide."""

    name = tag = "rules"
    stays = True
    include = "default_prompt"
    lifetime = "process"

    @with_services
    async def gather(
        self, session: SessionView, *, environment: Environment, catalog: Catalog | None = None
    ) -> str | None:
        """Nothing for an agent with no shell."""
        if catalog is None or not any(tool.name == "run_shell" for tool in catalog.visible):
            return None
        return f"- {SANDBOXED if await environment.sandboxed() else UNCONFINED}\n{RULES}"
