"""Sandboxed Jinja for other plugins, and the `render_template` tool."""
