"""For plugins that have something to show in the terminal chat."""

from typing import Protocol, runtime_checkable

__all__ = ["Card"]


@runtime_checkable
class Card(Protocol):
    """An event with these two fields is shown. It need not import this."""

    title: str
    markdown: str
