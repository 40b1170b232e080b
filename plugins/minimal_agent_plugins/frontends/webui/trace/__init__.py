"""A session's runs, calls, tools and sub-agents as one tree in time."""

from .routes import router

__all__ = ["router"]
