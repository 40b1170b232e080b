"""Tools for testing agents and plugins with only the model scripted."""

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
    "call",
    "check_wiring",
    "sse",
]
