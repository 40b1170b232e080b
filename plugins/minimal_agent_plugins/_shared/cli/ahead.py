"""Work that a command can begin before it is needed."""

from importlib import import_module
from threading import Thread


def import_http_client() -> None:
    """Begin that in a thread. Half of it is reading certificates, and the plugins can load meanwhile.

    Call it once pydantic and asyncio are loaded, so that no two threads import one package's parts.
    """
    Thread(target=import_module, args=["aiohttp"], name="minimal-agent-import").start()
