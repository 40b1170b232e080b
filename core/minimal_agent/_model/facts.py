"""What a model costs and how much it holds."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from attrs import frozen

from .._values.replies import Usage

if TYPE_CHECKING:
    from .llm import LLM


@frozen(kw_only=True)
class ModelFacts:
    """None is unknown, which for a price differs from free."""

    context_window: int | None = None
    max_output_tokens: int | None = None
    input_usd_per_mtok: float | None = None
    output_usd_per_mtok: float | None = None
    cost: Callable[[Usage], float | None] = lambda usage: None
    price_trusted: bool = True
    """False if the price rests on an untrusted file's word, and so may be too low."""
    stops_when_closed: bool = False
    """Whether the vendor is known to stop generating, and billing, when a stream is closed."""


class Facts(ABC):
    """The service that knows them. The gateway prices each call with it."""

    lifetime: ClassVar[str] = "process"

    @abstractmethod
    async def of(self, llm: "LLM") -> ModelFacts:
        """Asked before every call, so repeats must be free. `llm.settings` overrides any table."""
