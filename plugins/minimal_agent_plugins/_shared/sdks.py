"""A protocol's SDK is slow to import, so it waits for its first use."""

from importlib import import_module
from typing import Any

from minimal_agent import MissingExtraError
from minimal_agent.plugins import off_loop


async def import_with_sdk(module: str, feature: str, extra: str) -> Any:
    """Import, off the event loop, one of our modules that needs the packages of an extra."""
    try:
        return await off_loop(import_module, module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(feature, extra) from error
