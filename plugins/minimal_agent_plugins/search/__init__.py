"""The one search index, and search over named document sources."""
