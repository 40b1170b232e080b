"""A question for a real model, and what counts as solving it."""

import re
from collections.abc import Callable
from dataclasses import dataclass


def mentions(answer, expected):
    """Whether the answer holds each of these, as whole words in any letter case."""
    return all(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", answer, re.IGNORECASE) for word in expected)


@dataclass
class Question:
    ask: str
    tools: list[Callable]
    needs: str | None
    """The tool that must run without an error. With None, no tool may run."""
    expect: list[str]
    arguments: dict | None = None
    """For a tool that changes something: it must run once, with these."""

    def is_solved(self, answer, calls):
        """`calls` has the name and the arguments of each call that ended well."""
        if self.needs is None:
            return not calls and mentions(answer, self.expect)
        made = [arguments for name, arguments in calls if name == self.needs]
        if self.arguments is not None and made != [self.arguments]:
            return False
        return bool(made) and mentions(answer, self.expect)
