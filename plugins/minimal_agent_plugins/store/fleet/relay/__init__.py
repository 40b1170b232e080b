"""What front ends and workers tell each other through PostgreSQL."""
