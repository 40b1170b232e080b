"""How a plugin adds a panel to the web chat."""

import re
from collections.abc import Sequence
from pathlib import Path

from attrs import field, frozen

from minimal_agent import ConfigError
from minimal_agent.plugins import hookspec

__all__ = ["Panel", "register_panels"]


@frozen
class Panel:
    """A button in the web chat's header, and the script that fills the side panel when it is pressed."""

    name: str
    """Its files are served below `/ui/panels/NAME/`."""
    title: str
    script: Path = field(converter=Path)
    """A JavaScript module. The `.js`, `.css` and `.svg` files beside it are served too."""

    def __attrs_post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", self.name):
            raise ConfigError(f"The panel name {self.name!r} is not lower-case letters, digits, - and _.")
        if self.script.suffix != ".js" or not self.script.is_file():
            raise ConfigError(f"The panel {self.name!r} needs a .js file, and {self.script} is not one.")


@hookspec
def register_panels() -> Sequence[Panel] | None:
    """`Panel`s for the web chat. A panel gets its data from the plugin's own `register_routes`.

    Use `@hookimpl(optionalhook=True)`, so that the plugin also loads without the web chat.
    """
