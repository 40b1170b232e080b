"""Finds what must be kept from a command. It looks at the disk, so it blocks."""

import os
from collections.abc import Sequence

from attrs import Factory, define

from .api import Refused
from .rules import Rules


@define
class Survey:
    """Absolute paths that exist, with no links in them."""

    hidden: set[str] = Factory(set)
    """Files and folders that may not be read."""
    read_only: set[str] = Factory(set)
    pinned: set[str] = Factory(set)
    """Folders that may be written but not renamed, since they hold one of the others."""


def survey(rules: Rules, outside: Sequence[str] = ()) -> Survey:
    """What is protected in the workspace, and in the other places that a command may write."""
    found = Survey()
    for top in (rules.root, *outside):
        for folder, folders, files in os.walk(top):
            for name in (*folders, *files):
                path = f"{folder}/{name}"
                try:
                    rules.check(path, shown=name)
                except Refused:
                    found.hidden.add(os.path.realpath(path))
                if path.endswith(("/.git/config", "/.git/hooks", "/minimal_agent.toml", "/.minimal_agent")):
                    found.read_only.add(os.path.realpath(path))
                    found.pinned.add(folder)
    return found
