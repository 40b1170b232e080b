"""Running a turn. `loop.py` is the place to start reading."""
