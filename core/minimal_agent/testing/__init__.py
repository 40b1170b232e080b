"""Tools for testing agents and plugins with only the model scripted."""

from ..internal.lazy import lazy_exports
from .inprocess import ScriptedModel
from .installing import PluginSite
from .script import Call, Raw, Reply, call
from .server import ModelServer, sse
from .wiring import check_wiring

__getattr__ = lazy_exports(__name__, {"minimal_agent_plugins.replay.testing": "assert_replays"})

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
