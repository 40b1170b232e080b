"""Using a real run again: as a case, or under another model."""
