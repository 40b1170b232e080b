"""First-party plugins: one folder and one entry point each."""

BASE = (
    "chat_completions",
    "responses",
    "anthropic",
    "prices",
    "budget",
    "models",
    "offload",
    "recovery",
    "local",
    "store",
    "environment",
    "permissions",
    "threats",
    "workspace",
    "skills",
    "fleet",
    "live",
)
"""The plugins that every agent has, in the order of loading. The kernel finds this through an entry point."""
