"""What the settings can say of a model."""

from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from ..config.tables import Narrow
from .provider import ReasoningConfig

Tier = Literal["light", "standard", "strong"]
TIERS: tuple[Tier, ...] = ("light", "standard", "strong")


class ModelSettings(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    backend: str | None = None
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = Field(default=None, repr=False)
    api: Literal["chat", "responses", "messages"] | None = None
    """The wire format, where it is not the backend's usual one."""
    timeout: PositiveFloat | None = None
    max_retries: NonNegativeInt | None = None
    reasoning: ReasoningConfig | None = None
    reasoning_continuity: bool | None = None
    """Whether the last 3 turns' reasoning goes back even to a provider that does not need it."""
    context_window: PositiveInt | None = None
    max_output_tokens: PositiveInt | None = None
    input_usd_per_mtok: NonNegativeFloat | None = None
    output_usd_per_mtok: NonNegativeFloat | None = None
    fallbacks: list[str] = Field(default_factory=list)
    tier: Tier | None = None
    """Where a class of your own stands against `max_class`."""


class LLMSettings(ModelSettings):
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    max_class: Annotated[Tier | None, Narrow(lambda a, b: min(a, b, key=TIERS.index))] = None
    high_cost_usd_per_mtok: Annotated[NonNegativeFloat, Narrow(min)] = 5
    block_high_cost: Annotated[bool, Narrow(max)] = False
