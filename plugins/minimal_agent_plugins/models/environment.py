"""The environment variables that have a meaning of their own."""

from typing import Annotated, Any, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from minimal_agent import ConfigError
from minimal_agent.config import variables

from .backend import Backend, backend_name

DEFAULT_MODEL = "gpt-6-luna"
"""The OpenAI model that is used when none is named."""


class Settings(BaseModel):
    """The values of the environment and `.env`. `minimal_agent.settings` has the current ones."""

    model_config = ConfigDict(extra="forbid")

    LLM_BACKEND: Annotated[Backend | str, BeforeValidator(backend_name)] = Backend.OPENAI
    LLM_MODEL: str = Field(default=DEFAULT_MODEL, min_length=1)
    LLM_BACKEND_API_KEY: str | None = Field(default=None, repr=False)
    LLM_BACKEND_BASE_URL: str | None = None
    LLM_BACKEND_SITE_URL: str | None = None
    LLM_BACKEND_APP_NAME: str | None = None
    OPENAI_TIMEOUT: float | None = Field(default=None, gt=0)
    OPENAI_MAX_RETRIES: int | None = Field(default=None, ge=0)
    OPENAI_API_KEY: str | None = Field(default=None, repr=False)
    OPENROUTER_API_KEY: str | None = Field(default=None, repr=False)
    ANTHROPIC_API_KEY: str | None = Field(default=None, repr=False)
    TAVILY_API_KEY: str | None = Field(default=None, repr=False)
    SESSIONS_DIR: str = ".minimal_agent/sessions"

    def __init__(self, **values: Any) -> None:
        known = variables()
        found = {name: known[name.upper()] for name in type(self).model_fields if name.upper() in known}
        try:
            super().__init__(**found | values)
        except ValidationError as error:
            problems = "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
            raise ConfigError(f"Bad value in the environment or .env: {problems}.") from None


class _CurrentSettings:
    """Reads on use, so that importing never fails. What a program assigns stays."""

    def __getattr__(self, name: str) -> Any:
        return getattr(current_settings(), name)

    def __repr__(self) -> str:
        return repr(current_settings())

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Settings


def current_settings() -> Settings:
    return Settings(
        **{name: value for name, value in vars(settings).items() if name in Settings.model_fields}
    )


settings = cast(Settings, _CurrentSettings())
