"""Tokens and cost, as front ends show them."""

from minimal_agent.llm import Usage


def describe_cost(usage: Usage) -> str:
    """For example "$0.1200 ($0.0800 unconfirmed)"."""
    if usage.cost_usd is None:
        return "cost unknown"
    unconfirmed = f" (${usage.unconfirmed_usd:,.4f} unconfirmed)" if usage.unconfirmed_usd else ""
    return f"${usage.cost_usd:,.4f}{unconfirmed}"


def describe_usage(usage: Usage) -> str:
    """The tokens and, if there is one, the cost."""
    tokens = f"{'about ' if usage.estimated else ''}{usage.total_tokens:,} tokens"
    if usage.cost_usd:
        return f"{tokens}, {describe_cost(usage)}"
    return f"{tokens} ({usage.unconfirmed_tokens:,} unconfirmed)" if usage.unconfirmed_tokens else tokens
