"""The SDK is slow to import, so it waits for its first use."""

from importlib import import_module
from types import ModuleType

from minimal_agent import MissingExtraError
from minimal_agent.plugins import off_loop


async def load(module: str) -> ModuleType:
    """One of this plugin's modules that need the SDK."""
    try:
        return await off_loop(import_module, f"{__package__}.{module}")
    except ModuleNotFoundError as error:
        raise MissingExtraError("A2A", "a2a") from error
