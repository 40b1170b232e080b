"""Helpers that several families use. This is no plugin, and imports none."""
