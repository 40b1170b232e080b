"""Sandboxed Jinja templates. Plugins use the `api` module."""
