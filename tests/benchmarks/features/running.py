"""A job's surroundings, and the check that it was done."""

import os
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from .job import configure


@contextmanager
def fresh_workspace(model, **settings):
    """An empty current folder and a new home, with settings that name the model."""
    with TemporaryDirectory() as home, patch.dict(os.environ, model.env, HOME=home):
        configure(**settings)
        (workspace := Path(home, "work")).mkdir()
        with chdir(workspace):
            yield


def measure(job, interface, model):
    model.replies.extend(job.replies)
    found = interface(job)
    left = len(model.replies)
    model.replies.clear()
    assert job.expect in found.output, f"No {job.expect!r} in: {found.output[-1500:]}"
    assert not left, f"The model was not asked for its last {left} replies."
    return found
