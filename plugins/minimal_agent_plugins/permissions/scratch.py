"""A workspace that is thrown away, so that what stays inside it needs no approval."""

from pathlib import Path

from attrs import frozen


@frozen
class ScratchWorkspace:
    """Given as a service, it lets edits and sandboxed commands in `path` go ahead.

    All else that needs permission then needs a rule or a yes, even in the mode `auto`.
    """

    path: Path
