"""A job's surroundings, and the check that it was done."""

import os
import shutil
from collections import deque
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from .job import configure

_TEMP = TemporaryDirectory()


@contextmanager
def fresh_workspace(model, **settings):
    """An empty current folder and a new home, with settings that name the model."""
    home = Path(_TEMP.name, "home")  # always at one path, so that a stored session belongs there
    home.mkdir()
    with ExitStack() as stack, patch.dict(os.environ, model.env, HOME=str(home)):
        stack.callback(shutil.rmtree, home)
        configure(**settings)
        (workspace := home / "work").mkdir()
        with chdir(workspace):
            yield


def measure(job, interface, model):
    model.replies = deque(job.replies)
    found = interface(job)
    left = len(model.replies)
    assert job.expect in found.output, f"No {job.expect!r} in: {found.output[-1500:]}"
    assert not left, f"The model was not asked for its last {left} replies."
    return found
