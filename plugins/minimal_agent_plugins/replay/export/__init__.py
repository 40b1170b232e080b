"""A session in other tools' formats."""
