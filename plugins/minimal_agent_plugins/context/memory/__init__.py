"""Notes that last from one session to the next."""

from minimal_agent import hookimpl

requires = ("search",)


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service

    from .api import Memories
    from .files import FileMemories
    from .session import SessionMemories

    return [Service(Memories, FileMemories), SessionMemories]


@hookimpl
def register_tools() -> list[object]:
    from .tools import Forget, ReadMemory, Remember, SearchMemory

    return [Remember, ReadMemory, SearchMemory, Forget]


@hookimpl
def register_context_sources() -> list[object]:
    from .tools import MemoryIndex

    return [MemoryIndex]


@hookimpl
def register_forgetters() -> list[object]:
    from .session import forget_memories

    return [forget_memories]
