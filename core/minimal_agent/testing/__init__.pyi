from minimal_agent_plugins.replay.testing import assert_replays

from .inprocess import ScriptedModel
from .installing import PluginSite
from .script import Call, Raw, Reply, call
from .server import ModelServer, sse
from .wiring import check_wiring

__all__ = [
    "Call",
    "ModelServer",
    "PluginSite",
    "Raw",
    "Reply",
    "ScriptedModel",
    "assert_replays",
    "call",
    "check_wiring",
    "sse",
]
