"""The gates over every first-party plugin together. Adding a consumer below is a design decision."""

from minimal_agent.testing import check_wiring
from minimal_agent_plugins.budget.api import Ledger
from minimal_agent_plugins.environment.api import Environment


def kernel(*names):
    return {f"minimal_agent.{name}" for name in names}


def plugins(*names):
    return {f"minimal_agent_plugins.{name}" for name in names}


GUARDED = {
    # The provider: every model call passes the gateway.
    r"\.encoder$|connection\.send$": kernel("llm.gateway.Channel", "llm.gateway.ModelCall"),
    # The journal writer.
    r"writer\.write$": kernel(
        "session.log.Log",
        "session.root.RootScope",
        "session.children",
        "session.blobs.Blobs",
        "session.history.History",
        "audit.recorder.Recorder",
    ),
    Ledger: plugins(
        "budget.checks",
        "budget.command",
        "budget.gate.CapGate",
        "budget.spending.Spending",
        "budget.tally.Tally",
    ),
    Environment: plugins(
        "files.glob.Glob",
        "files.grep.Grep",
        "files.read.ReadFile",
        "files.write._ChangeTool",
        "files.write.EditFile",
        "files.write.WriteFile",
        "hooks.actions.Actions",
        "media.slash",
        "permissions.guard.Permissions",
        "present.tools.Present",
        "search.tool.SearchDocuments",
        "shell.tool.RunShell",
        "workspace.files.AgentsMdSource",
        "workspace.files.DirectoryTreeSource",
        "workspace.git.GitStatusSource",
    ),
}
SHELF = {}


def test_the_first_party_plugins_keep_the_four_rules():
    check_wiring(["base", "standard"], guarded=GUARDED, shelf=SHELF)
