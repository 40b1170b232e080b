"""Runs commands in a container, through podman or docker, once an image is set."""

from minimal_agent import hookimpl

requires = ["environment"]


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service
    from minimal_agent_plugins.environment.api import Environment

    from .config import ContainerConfig, has_image
    from .environment import ContainerEnvironment

    return [ContainerConfig, Service(Environment, ContainerEnvironment, when=has_image)]


@hookimpl(optionalhook=True)
def register_checks() -> list[object]:
    from .checks import check_container

    return [check_container]
