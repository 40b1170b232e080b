"""`present` and `render_template`: showing stored data without the model typing it out."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from .config import NamedViews, PresentConfig

    return [PresentConfig, NamedViews]


@hookimpl
def register_tools() -> list[object]:
    from .offer import PresentTools

    return [PresentTools]


@hookimpl(optionalhook=True)
def register_installers() -> list[object]:
    from minimal_agent_plugins.tools.install.api import Installer

    from .config import parse_view

    return [Installer("view", "views/{name}.yaml", lambda text, name, _: parse_view(text, name))]
