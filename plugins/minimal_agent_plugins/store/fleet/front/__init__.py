"""A session as `serve` sees it, while workers run its turns."""
