"""Commands for a workspace's settings: `init`, `config`, `trust` and `doctor`."""

from minimal_agent import hookimpl


@hookimpl
def register_commands() -> list[object]:
    from .commands import config, doctor, init
    from .slash import INIT
    from .trust import trust

    return [init, config, trust, doctor, INIT]


@hookimpl
def register_hookspecs() -> list[object]:
    from . import api

    return [api]
