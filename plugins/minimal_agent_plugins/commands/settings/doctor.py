"""What `doctor` checks."""

import logging
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from minimal_agent import Agent, Context, MinimalAgentError
from minimal_agent.cli import configured_agent, configured_runtime, quiet
from minimal_agent.plugins import PluginSet, Runtime, packaged_agents, resource_folders
from minimal_agent_plugins._shared.checks import Finding
from minimal_agent_plugins._shared.errors import error_text
from minimal_agent_plugins.models.checkup.api import check_endpoint

from .checking import run_check


async def examine(flags: dict[str, Any], *, call: bool = False) -> list[Finding]:
    findings = [Finding("ok", "python", platform.python_version())]

    @contextmanager
    def checking(subject: str) -> Iterator[Callable[[str], None]]:
        def warn(record: logging.LogRecord) -> None:
            if all(each.text != record.getMessage() for each in findings):
                findings.append(Finding("warning", subject, record.getMessage()))

        try:
            with quiet(warn):
                yield lambda text: findings.append(Finding("ok", subject, text))
        except Exception as error:
            findings.append(Finding("error", subject, error_text(error)))

    runtime: Runtime | None = None
    with checking("settings") as ok:
        runtime = configured_runtime(**flags)
        files = [
            f"{layer.name}{'' if layer.trusted else ' (not trusted)'}" for layer in runtime.config.layers
        ]
        ok(", ".join(files) or "the defaults")
    if runtime is None:
        return findings
    broken = [Finding("error", "plugins", str(error)) for error in runtime.plugins.skipped.values()]
    findings[:] = [each for each in findings if not each.text.endswith("It is skipped.")]
    findings += [*broken, Finding("ok", "plugins", ", ".join(runtime.plugins.names))]
    with checking("commands"), quiet():
        # A runtime leaves this hook out, since no agent needs it.
        loaded = PluginSet(runtime.plugins.selection, ["register_commands"])
        failed = (error for name, error in loaded.skipped.items() if name not in runtime.plugins.skipped)
        findings += [Finding("error", "commands", str(error)) for error in failed]
    agent: Agent | None = None
    with checking("agent") as ok:
        agent = configured_agent(**flags)
        # Built as a run would build them, so that a constructor that raises shows here.
        agent.prepare(Context())
        async with agent:
            catalog = await agent.survey_tools()
        ok(f"{agent.name}, with the tools: {', '.join(tool.name for tool in catalog.visible) or 'none'}")
        for lost in catalog.left_out:
            findings[:] = [each for each in findings if not each.text.startswith(lost.what)]
            findings.append(Finding("error", "tools", f"{lost.what} is left out: {lost.reason}"))
    if agent:
        with checking("model") as ok:
            model = f"{agent.llm.connection.model} on {agent.llm.backend}"
            ok(model if call else f"{model} (not called)")
            if call:
                findings.extend(await check_endpoint(agent))
        with checking("sessions") as ok:
            ok(_storage(agent))
    packaged: list[str] = []
    with checking("content") as ok:
        folders = resource_folders(runtime.plugins)
        for folder in folders:
            ok(f"{folder.plugin}, in {folder.path}")
        packaged = list(packaged_agents(folders))
    for name in dict.fromkeys([*runtime.config.agent_names, *packaged]):
        with checking(f"agents.{name}"):
            configured_agent(**flags | {"agent": name})
    checks = []
    with checking("checks"):
        checks = runtime.registered("register_checks")
    for each in checks:
        with checking(each.item.__module__):
            findings += await run_check(each.item, each.plugin, runtime)
    return findings


def _storage(agent: Agent) -> str:
    folder = agent.session_manager.base_dir
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise MinimalAgentError(
            f"{existing} is not a folder that you can write, so no session can be recorded."
        )
    return f"{len(agent.session_manager.list_sessions())} in {folder}"
