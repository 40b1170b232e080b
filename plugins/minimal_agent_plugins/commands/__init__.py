"""Commands that manage sessions, settings and plugins."""
