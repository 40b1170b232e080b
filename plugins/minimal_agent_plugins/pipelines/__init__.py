"""Pipelines: fixed sequences of tools and agents, written in YAML."""

from contextlib import suppress

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service

    from .launch import Launcher, RuleLauncher
    from .library import Library

    services: list[object] = [Library, Launcher]
    with suppress(ModuleNotFoundError):
        from minimal_agent_plugins.hooks.api import PipelineLauncher, PipelineNames

        from .library import Names

        services += [Service(PipelineLauncher, RuleLauncher), Service(PipelineNames, Names)]
    return services


@hookimpl
def register_state() -> list[object]:
    from .journal import LatestRequest, Launches

    return [Launches, LatestRequest]


@hookimpl
def register_tools() -> list[object]:
    from .tools import PipelineTools

    return [PipelineTools]


@hookimpl
def register_turn_steps() -> list[object]:
    from .launch import PipelineTurns

    return [PipelineTurns]


@hookimpl(optionalhook=True)
def register_installers() -> list[object]:
    from minimal_agent_plugins.tools.install.api import Installer

    from .library import check_new

    return [Installer("pipeline", "pipelines/{name}.yaml", check_new)]


@hookimpl
def register_commands() -> list[object]:
    from .command import pipeline

    return [pipeline]
