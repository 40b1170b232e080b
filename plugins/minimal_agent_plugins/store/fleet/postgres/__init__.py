"""Sessions, spend, memories and grants in PostgreSQL."""
