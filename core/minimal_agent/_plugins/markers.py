"""The decorators that plugins are written with."""

import pluggy

API_VERSION = 1
PROJECT = "minimal_agent"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)
