"""Helpers shared by the parts of the kernel. Nothing here is public."""
