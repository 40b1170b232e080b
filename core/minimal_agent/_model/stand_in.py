"""Putting something between every model and its provider, for the length of a block."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from .._values.provider import Connection

if TYPE_CHECKING:
    from .llm import LLM

Choose = Callable[["LLM", Callable[[], Connection]], Connection]

stand_in: ContextVar[Choose | None] = ContextVar("minimal_agent_stand_in", default=None)


@contextmanager
def standing_in(choose: Choose) -> Iterator[None]:
    """In this block and its tasks, each `LLM` uses the connection that `choose(llm, connect)` returns.

    `connect()` gives the provider's own, and only that needs a key. `choose` is asked often, and must do
    no I/O. Unlike middleware, it also covers side calls.
    """
    token = stand_in.set(choose)
    try:
        yield
    finally:
        stand_in.reset(token)
