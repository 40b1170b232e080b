"""What `doctor` says of skills and command files. The agent itself warns of a skill that it skips."""

from pathlib import Path

from minimal_agent.plugins import Runtime, resource_folders
from minimal_agent_plugins._shared.checks import Finding

from .command_files import discover_commands
from .discovery import discover_skills


def check(runtime: Runtime) -> list[Finding]:
    workspace = runtime.config.workspace or Path.cwd()
    packaged = resource_folders(runtime.plugins)
    skills = discover_skills(workspace, packaged).active
    commands = discover_commands(workspace, packaged)
    problems = [
        f"{each.path} is loaded as {each.name!r}, but {note}." for each in skills for note in each.notes
    ]
    problems += [f"{each.path} cannot be used: {each.problem}." for each in commands if each.problem]
    findings = [Finding("warning", "skills", text) for text in problems]
    if skills or commands:
        usable = sum(not each.problem for each in commands)
        findings.append(Finding("ok", "skills", f"{len(skills)} skill(s), {usable} command file(s)"))
    findings += [
        Finding("ok", "skills", f"{each.name}, of the plugin {each.plugin}") for each in skills if each.plugin
    ]
    return findings
