"""Reading back what a session recorded."""
