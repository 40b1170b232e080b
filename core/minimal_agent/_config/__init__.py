"""Settings in layers, and which files are trusted."""
