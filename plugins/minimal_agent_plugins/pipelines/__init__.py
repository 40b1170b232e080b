"""Pipelines: fixed sequences of tools and agents, written in YAML."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service
    from minimal_agent_plugins.hooks.api import PipelineLauncher, PipelineNames

    from .launch import Launcher, RuleLauncher
    from .library import Library, Names

    return [Library, Launcher, Service(PipelineLauncher, RuleLauncher), Service(PipelineNames, Names)]


@hookimpl
def register_state() -> list[object]:
    from .journal import LatestRequest, Launches

    return [Launches, LatestRequest]


@hookimpl
def register_tools() -> list[object]:
    from .offer import PipelineTools

    return [PipelineTools]


@hookimpl
def register_turn_steps() -> list[object]:
    from .launch import Launcher

    return [Launcher]


@hookimpl(optionalhook=True)
def register_installers() -> list[object]:
    from minimal_agent_plugins.tools.install.api import Installer

    from .library import check_new

    return [Installer("pipeline", "pipelines/{name}.yaml", check_new)]


@hookimpl
def register_commands() -> list[object]:
    from .command import pipeline

    return [pipeline]
