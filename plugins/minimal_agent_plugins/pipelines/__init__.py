"""Pipelines: fixed sequences of tools and agents, written in YAML."""
