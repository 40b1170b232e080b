"""What confines commands: one module for each backend, and the plan that they all enforce."""
