"""`Agent` and `Session`, and the hooks that they are put together from."""
