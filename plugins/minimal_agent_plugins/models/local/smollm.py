"""What the SmolLM models need to call tools on a processor: a template, a short prompt, few tools."""

from importlib.resources import files
from pathlib import Path

from attrs import frozen

from minimal_agent.llm import ModelProfile

# They can repeat themselves without end.
MAX_REPLY_TOKENS = 1024


@frozen
class Family:
    """Models that share a chat template and a profile."""

    name: str
    """As it appears in a model's file name."""
    context_window: int
    profile: ModelProfile

    def template(self) -> str:
        return files(__package__).joinpath(f"{self.name}.jinja").read_text(encoding="utf-8")


SMOLLM3 = Family(
    "smollm3",
    16384,
    ModelProfile(
        prompt="You are a helpful assistant.",
        # Named one by one, so that the tools of the user's own plugins and MCP servers are offered.
        hidden_tools=frozenset(
            {"ask_user", "edit_file", "shell_job", "skill", "spawn_agents"}
            | {"remember", "read_memory", "search_memory", "forget"}
            | {"web_fetch", "web_search", "web_extract"}
            | {"edit_notebook", "todo_write"}
        ),
    ),
)

SMOLLM2 = Family(
    "smollm2",
    8192,
    ModelProfile(
        prompt=(
            "You answer questions about the user's project. Call a tool first, then answer briefly. "
            "Copy paths exactly as the user wrote them. To find which file has some word or code, use grep."
        ),
        # It calls only those that its template has examples of.
        tools=frozenset({"read_file", "write_file", "glob", "grep", "run_shell"}),
    ),
)

FAMILIES = (SMOLLM3, SMOLLM2)


def family_of(model: Path) -> Family | None:
    return next((family for family in FAMILIES if family.name in model.name.lower()), None)
