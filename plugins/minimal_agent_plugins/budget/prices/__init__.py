"""What a model costs and how much it holds, from the table that ships in genai-prices."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.llm import Facts
    from minimal_agent.plugins import Service

    from .facts import Prices, UnsavedPrices

    return [Service(Facts, Prices, in_memory=UnsavedPrices)]


@hookimpl
def register_budget_gates() -> list[object]:
    from .gate import TrustedPrices

    return [TrustedPrices]
