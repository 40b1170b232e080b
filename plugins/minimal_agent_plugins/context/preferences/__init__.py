"""Preferences that change while a session runs: the session's over the agent's over the project's."""

from minimal_agent import hookimpl


@hookimpl
def register_state() -> list[object]:
    from .api import SessionPreferences

    return [SessionPreferences]


@hookimpl
def register_services() -> list[object]:
    from .api import Preferences, PreferencesConfig

    return [Preferences, PreferencesConfig]


@hookimpl
def register_context_sources() -> list[object]:
    from .api import LanguageSource

    return [LanguageSource]


@hookimpl
def register_commands() -> list[object]:
    from .slash import PREFER

    return [PREFER]
