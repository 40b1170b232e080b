"""First-party plugins: one folder and one entry point each."""
