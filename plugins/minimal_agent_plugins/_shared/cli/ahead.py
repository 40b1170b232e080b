"""Work that a command can begin before it is needed."""

import asyncio
from importlib import import_module


def import_http_client() -> None:
    """Begin that in a thread. Half of it is reading certificates, while other work can go on."""
    asyncio.get_running_loop().run_in_executor(None, import_module, "aiohttp")
