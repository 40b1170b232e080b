"""Saying what is broken."""

import logging

from minimal_agent.errors import describe_error
from minimal_agent.tools import ToolError


def left_out(what: str, error: BaseException) -> None:
    cause = ToolError(describe_error(error))  # which hides credentials
    logging.getLogger("minimal_agent").warning("%s is left out: %s", what, cause)
