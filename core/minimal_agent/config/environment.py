"""Settings from environment variables and `.env`."""

import io
import os
from pathlib import Path
from typing import Annotated, Any, cast

from dotenv import dotenv_values
from pydantic import BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource

from ..errors import ConfigError
from ..llm.provider import Backend
from .layers import decode, is_secret, read_small
from .trusted import is_trusted

ENV_FILE = Path(".env")


def variables() -> dict[str, str]:
    """The working directory's `.env` under the process's environment, with no blanks."""
    content = read_small(ENV_FILE) or b""
    own = dotenv_values(stream=io.StringIO(decode(ENV_FILE.resolve(), content), newline=None))
    if b"${" in content and not is_trusted(ENV_FILE, content):
        # A cloned file must not pass the user's secret off under an innocent name.
        secrets = [value for name, value in os.environ.items() if len(value) > 3 and is_secret(name, value)]
        borrowed = [value for value in secrets if value.encode(errors="replace") not in content]
        own = {
            name: value
            for name, value in own.items()
            if name.upper().endswith("_API_KEY") or not any(secret in (value or "") for secret in borrowed)
        }
    pairs = [*own.items(), *os.environ.items()]
    return {name.upper(): value.strip() for name, value in pairs if value and value.strip()}


def variable(name: str) -> str | None:
    return variables().get(name.upper())


def set_by_untrusted_file(name: str) -> bool:
    in_process = any(key.upper() == name.upper() and value.strip() for key, value in os.environ.items())
    return not in_process and not is_trusted(ENV_FILE, read_small(ENV_FILE) or b"")


def backend_name(value: Any) -> Backend | str:
    name = str(value).strip().lower()
    return Backend(name) if name in set(Backend) else name


class Settings(BaseSettings):
    LLM_BACKEND: Annotated[Backend | str, BeforeValidator(backend_name)] = Backend.OPENAI
    LLM_MODEL: str = "gpt-4o-mini"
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
        found: dict[str, Any] = {
            name: value for name, value in variables().items() if name in type(self).model_fields
        }
        try:
            super().__init__(**found | values)
        except ValidationError as error:
            problems = "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
            raise ConfigError(f"Bad value in the environment or .env: {problems}.") from None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # A subclass keeps the library's sources for its own fields.
        return (init_settings,) if cls is Settings else (init_settings, env_settings, dotenv_settings)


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
