"""Work that a command can begin before it is needed."""

from importlib import import_module
from threading import Thread


def import_http_client() -> None:
    """Begin importing aiohttp in a thread. The plugins can load while it reads certificates.

    Call it once pydantic and asyncio are loaded, so that no two threads import one package's parts.
    """
    Thread(target=import_module, args=["aiohttp"], name="minimal-agent-import").start()
