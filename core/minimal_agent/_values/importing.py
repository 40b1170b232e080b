"""Importing many modules without the garbage collector searching them again and again."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_MODULES = 10
_paused = False


@contextmanager
def importing() -> Iterator[None]:
    """Pause the garbage collector, if it is on. What an import makes lasts, so there is little to find."""
    global _paused
    if not gc.isenabled():
        yield
        return
    before = len(sys.modules)
    _paused = True
    gc.disable()
    try:
        yield
    finally:
        # This pair moves everything to the oldest generation unsearched. It would also thaw what the program
        # froze, and would put off collection for ever if it ran when nothing was imported.
        if len(sys.modules) - before >= _MANY_MODULES and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        _paused = False
        gc.enable()


def _resume_in_child() -> None:
    """The thread that would end the pause does not come along in a fork."""
    global _paused
    if _paused:
        _paused = False
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)
