"""The workflows, and the client that starts them."""
