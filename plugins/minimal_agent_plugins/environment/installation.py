"""The code that runs the agent, which the agent may not change."""

import os
import site
import sys
from pathlib import Path

import minimal_agent

INSTALLATION_REASON = (
    "minimal_agent itself runs from there, outside any sandbox, so it is read-only. "
    "Use another virtual environment, or ask the user to install minimal_agent outside the workspace."
)


def installed_in(workspace: Path | str) -> list[str]:
    """The parts of this Python and of the framework that are below a workspace. Blocks."""
    root = os.path.realpath(workspace)
    places = [sys.prefix, sys.base_prefix, *site.getsitepackages([sys.prefix])]
    # These matter by themselves where the workspace is the environment, or the install is editable.
    places += [f"{sys.prefix}/bin", f"{sys.prefix}/pyvenv.cfg", *minimal_agent.__path__]
    places += [str(Path(__file__).parents[1])]
    places += [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    forms = {form for place in places for form in (os.path.normpath(place), os.path.realpath(place))}
    return sorted(form for form in forms if form.startswith(f"{root.rstrip('/')}/"))
