"""Sessions that run by themselves, and the host of many."""
