"""The pause of the garbage collector during imports leaves a program's collector as it was."""

import gc
import os
import subprocess
import sys

import pytest

from minimal_agent.plugins import importing


def test_the_collector_is_on_again_after_a_failed_import():
    with pytest.raises(ImportError), importing():
        with importing():
            pass
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled()


def test_a_collector_that_was_off_stays_off():
    gc.disable()
    try:
        with importing():
            pass
        assert not gc.isenabled()
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_in_the_pause_collects():
    with importing():
        child = os.fork()
        if not child:
            os._exit(0 if gc.isenabled() else 1)
    assert os.waitpid(child, 0)[1] == 0


PROGRAM = """
import gc, weakref
from minimal_agent.plugins import importing

class Cycle:
    def __init__(self):
        self.me = self

first = weakref.ref(Cycle())
for _ in range(5000):  # as for an agent that is made for each request
    with importing():
        Cycle()
assert first() is None

kept = Cycle()
gc.freeze()
from minimal_agent import Message
assert gc.isenabled() and not any(each is kept for each in gc.get_objects())
"""


def test_garbage_still_goes_and_what_the_program_froze_stays_frozen():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
