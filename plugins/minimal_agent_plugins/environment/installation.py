"""The code that runs the agent, which the agent may not change."""

import os
import site
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import minimal_agent
from minimal_agent.plugins import installed_plugins

INSTALLATION_REASON = (
    "minimal_agent or one of its plugins runs from there, outside any sandbox, so it is read-only. "
    "Use another virtual environment, or ask the user to install it from outside the workspace."
)


def installed_in(workspace: Path | str) -> list[str]:
    """The parts of this Python, the framework and its plugins that are below a workspace. Blocks."""
    root = os.path.realpath(workspace)
    places = [sys.prefix, sys.base_prefix, *site.getsitepackages([sys.prefix])]
    # These matter by themselves where the workspace is the environment, or the install is editable.
    places += [f"{sys.prefix}/bin", f"{sys.prefix}/pyvenv.cfg", *minimal_agent.__path__]
    places += [str(Path(__file__).parents[1])]
    places += [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    places += _plugin_code()
    forms = {form for place in places for form in (os.path.normpath(place), os.path.realpath(place))}
    return sorted(form for form in forms if form.startswith(f"{root.rstrip('/')}/"))


def _plugin_code() -> Iterator[str]:
    """Each other plugin's package, and the folder that an editable install puts on `sys.path` for it."""
    others = {
        each.entry.module.partition(".")[0] for each in installed_plugins().values() if not each.first_party
    }
    for spec in filter(None, map(find_spec, others)):
        for place in spec.submodule_search_locations or filter(None, [spec.origin]):
            yield from (place, str(Path(place).parent))
