"""Finding, selecting, loading and wiring plugins."""
