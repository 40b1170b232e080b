"""The `[llm]` table, and what it or `LLM(settings=...)` can say of one model."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from minimal_agent.config import NEEDS_TRUST, Narrow, invalid_setting
from minimal_agent.errors import ConfigError, suggestion
from minimal_agent.llm import ReasoningConfig

Tier = Literal["light", "standard", "strong"]
TIERS: tuple[Tier, ...] = ("light", "standard", "strong")
OF_A_CLOUD = ("auth", "region", "project", "profile")


class ModelSettings(BaseModel):
    """What is known of one model: `[llm]`, a class under `[llm.models]`, or `LLM(settings=...)`."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False, extra="forbid")
    needs_trust: ClassVar[bool] = False
    """A project may choose its model. `untrusted.py` keeps the user's key from following."""

    backend: str | None = None
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = Field(default=None, repr=False)
    api_key_command: Annotated[list[str] | None, NEEDS_TRUST] = Field(default=None, repr=False)
    """A program and its arguments. What it prints is the key."""
    default_headers: Annotated[dict[str, str] | None, NEEDS_TRUST] = Field(default=None, repr=False)
    """Sent with each request. The values are treated as secrets."""
    api: Literal["chat", "responses", "messages"] | None = None
    """The wire format, where it is not the backend's usual one."""
    auth: Literal["entra"] | None = None
    """Sign in to Azure with Entra ID, in place of a key."""
    region: str | None = None
    """Of Bedrock or Vertex."""
    project: str | None = None
    """Of Vertex."""
    profile: str | None = None
    """The AWS profile that signs requests to Bedrock."""
    base_model: str | None = None
    """The model behind a deployment's name or an ARN, for its price, window and options."""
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

    def for_sibling(self) -> "ModelSettings":
        """What also holds for another model at the same endpoint."""
        return ModelSettings(api=self.api, **{key: getattr(self, key) for key in OF_A_CLOUD})


_ARGUMENTS_OF_LLM = (
    "backend",
    "model",
    "base_url",
    "api_key",
    "api_key_command",
    "default_headers",
    "timeout",
    "max_retries",
    "reasoning",
    "fallbacks",
)


def given_settings(given: object) -> ModelSettings:
    """`LLM(settings=...)`, with an error for any key that would have no effect."""
    if not given:
        return ModelSettings.model_construct()  # which spares pydantic from building a validator
    for key in given if isinstance(given, Mapping) else ():
        if key in _ARGUMENTS_OF_LLM:
            argument = {"reasoning": "reasoning_config", "api_key_command": "api_key"}.get(key, key)
            raise ConfigError(f"{key!r} does not go in settings. Pass it as LLM({argument}=...).")
        if key not in ModelSettings.model_fields:
            known = ModelSettings.model_fields.keys() - _ARGUMENTS_OF_LLM
            raise ConfigError(f"LLM(settings=...): unknown setting {key!r}. {suggestion(str(key), known)}")
    try:
        return ModelSettings.model_validate(given)
    except ValidationError as error:
        raise invalid_setting(error, "", "LLM(settings=...)") from None


class LLMSettings(ModelSettings):
    """The whole `[llm]` table, with its classes and the limits on them."""

    models: dict[str, ModelSettings] = Field(default_factory=dict)
    max_class: Annotated[Tier | None, Narrow(lambda a, b: min(a, b, key=TIERS.index))] = None
    high_cost_usd_per_mtok: Annotated[NonNegativeFloat, Narrow(min)] = 5
    block_high_cost: Annotated[bool, Narrow(max)] = False
