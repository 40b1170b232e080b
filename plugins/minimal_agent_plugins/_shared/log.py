"""The logger that the built-in plugins write to."""

import logging

log = logging.getLogger("minimal_agent")
