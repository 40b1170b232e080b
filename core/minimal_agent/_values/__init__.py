"""The lowest layer: messages, requests, events, errors, and the plumbing that every layer uses."""
