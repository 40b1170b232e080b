"""Sandboxed Jinja for other plugins. It registers nothing: they use its `api` module."""
