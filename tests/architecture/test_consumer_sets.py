"""The gates over the kernel and every first-party plugin. Adding a consumer below is a design decision."""

from minimal_agent import LLM
from minimal_agent._storage.writer import Writer
from minimal_agent.llm import Connection
from minimal_agent.testing import check_wiring
from minimal_agent_plugins.budget.api import Ledger
from minimal_agent_plugins.environment.api import Environment


def kernel(*names):
    return {f"minimal_agent.{name}" for name in names}


def plugins(*names):
    return {f"minimal_agent_plugins.{name}" for name in names}


# A member is guarded on every object, so these are declared for another class's member of the same name.
NAMESAKES = {
    "write": plugins("tools.shell.tool.RunShell"),
    "send": kernel("_values.loops") | plugins("server.mounts.AuthForMounts"),
    "raw": kernel("_values.accumulate.StreamAccumulator")
    | plugins(
        "environment.sandbox.probe",
        "frontends.a2a.parts",
        "models.chat_completions.events.EventConnection",
        "search.provider.ProviderEmbedder",
    ),
}
# An eval's connections stand behind the gateway, and pass each new request on to the real one.
RECORDED_MODEL = plugins("replay.evals.recorded_model.RecordedModel")
RECORDER = plugins("replay.evals.recorded_model._Recorder")
GUARDED = {
    # Every model call passes the gateway.
    Connection.encoder: kernel("_model.gateway.Channel") | RECORDED_MODEL | RECORDER,
    Connection.send: kernel("_model.gateway.ModelCall")
    | plugins("models.local.connection.LocalConnection")
    | RECORDER
    | NAMESAKES["send"],
    LLM.raw: kernel("_model.llm.LLM")
    | plugins("models.local.connection.LocalConnection")
    | RECORDED_MODEL
    | NAMESAKES["raw"],
    Writer.write: kernel(
        "_storage.writer.Writer",
        "_storage.log.Log",
        "_storage.recorder.Recorder",
        "_engine.session.root.RootScope",
        "_engine.session.children",
        "_engine.session.blobs.Blobs",
        "_agent.fork",
    )
    | NAMESAKES["write"],
    Ledger: plugins(
        "budget.owners",
        "budget.checks",
        "budget.command",
        "budget.gate.CapGate",
        "budget.spending.Spending",
        "budget.tally.Tally",
    ),
    Environment: plugins(
        "context.media.slash",
        "context.workspace.files.DirectoryTreeSource",
        "context.workspace.git.GitStatusSource",
        "context.workspace.instructions.AgentsMdSource",
        "context.workspace.instructions.FolderInstructions",
        "context.workspace.shell.ShellRules",
        "frontends.chat.mentions",
        "frontends.chat.own_command.OwnCommand",
        "frontends.chat.paths.PathIndex",
        "hooks.actions.Actions",
        "permissions.confinement.Confinement",
        "permissions.guard.Permissions",
        "replay.evals.attempt.AttemptRun",
        "replay.rerun.guard.ScratchGuard",
        "search.tool.SearchDocuments",
        "tools.files.api",
        "tools.files.edit.EditFile",
        "tools.files.edit.EditNotebook",
        "tools.files.glob.Glob",
        "tools.files.grep.Grep",
        "tools.files.read.ReadFile",
        "tools.files.write.ChangeTool",
        "tools.files.write.WriteFile",
        "tools.present.tools.Present",
        "tools.shell.job_tool.ShellJob",
        "tools.shell.tool.RunShell",
    ),
}
SHELF = {}

# The gates build no component, so nothing connects to these.
FLEET = {
    "fleet": {"postgres": "postgresql:///unused", "temporal": "unused.invalid:7233"},
    "container": {"image": "unused"},
}


def test_the_default_settings_keep_the_four_rules():
    check_wiring(["base", "standard"], guarded=GUARDED, shelf=SHELF)


def test_a_fleet_with_containers_keeps_them():
    check_wiring(["base", "standard"], guarded=GUARDED, shelf=SHELF, config=FLEET)
