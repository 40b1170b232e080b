"""The `[llm]` table, and the model that it comes to."""

import os
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from ..config.environment import Settings, backend_name, current_settings
from ..config.layers import Config, Layer
from ..errors import ConfigError
from .facade import LLM
from .provider import Backend, ReasoningConfig

_KEYED = (Backend.OPENAI, Backend.ANTHROPIC, Backend.OPENROUTER)
_FROM_ENVIRONMENT = {
    "LLM_MODEL": "model",
    "LLM_BACKEND": "backend",
    "OPENAI_TIMEOUT": "timeout",
    "OPENAI_MAX_RETRIES": "max_retries",
}


class ModelSettings(BaseModel):
    model_config = ConfigDict(defer_build=True)

    backend: str | None = None
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = Field(default=None, repr=False)
    timeout: PositiveFloat | None = None
    max_retries: NonNegativeInt | None = None
    reasoning: ReasoningConfig | None = None
    context_window: PositiveInt | None = None
    max_output_tokens: PositiveInt | None = None
    input_usd_per_mtok: NonNegativeFloat | None = None
    output_usd_per_mtok: NonNegativeFloat | None = None


class LLMSettings(ModelSettings):
    models: dict[str, ModelSettings] = Field(default_factory=dict)


def with_environment(config: Config, settings: Settings | None = None) -> Config:
    """The environment as a layer, over the files and under the flags."""
    settings = settings or current_settings()
    table = {
        key: getattr(settings, name)
        for name, key in _FROM_ENVIRONMENT.items()
        if name in settings.model_fields_set
    }
    files = [layer for layer in config.layers if layer.name not in ("flags", "environment")]
    flags = [layer for layer in config.layers if layer.name == "flags"]
    return Config([*files, Layer("environment", {"llm": table}), *flags], config.workspace, config.agent)


def configured_llm(config: Config) -> LLM:
    settings = current_settings()
    config = with_environment(config, settings)
    table = config.table("llm", LLMSettings)
    name = next((name for name in table.models if name.lower() == (table.model or "").lower()), None)
    path = ("llm", "models", name) if name else ("llm",)
    chosen = table.models[name] if name else table
    if name and not chosen.model:
        raise ConfigError(f'llm.models.{name} names no model. Add: model = "..."')
    backend = backend_name(chosen.backend or table.backend or _default_backend(settings, chosen, table))
    values: dict[str, Any] = chosen.model_dump(include={"base_url", "api_key"})
    for key, variable in (("base_url", "LLM_BACKEND_BASE_URL"), ("api_key", "LLM_BACKEND_API_KEY")):
        if not name or not (chosen.backend or chosen.base_url):
            # What [llm] itself sets belongs to the backend named with it, and yields to the environment.
            stands = _backend_at(config, config.origin("llm", key)) in (None, backend)
            overridden = getattr(settings, variable) and _environment_is_for(settings, backend)
            values[key] = (
                values[key]
                if name and values[key]
                else getattr(table, key)
                if stands and not overridden
                else None
            )
    llm_options = {
        key: getattr(chosen if getattr(chosen, key) is not None else table, key)
        for key in ("timeout", "max_retries")
    }

    def make(**changes: Any) -> LLM:
        model = chosen.model or _default_model(settings, backend)
        reasoning = chosen.reasoning or table.reasoning
        return LLM(model, backend=backend, reasoning_config=reasoning, **llm_options, **values | changes)

    return _keep_keys_home(make, config, path, values, settings)


def _keep_keys_home(
    make: Any, config: Config, path: tuple[str, ...], values: dict[str, Any], settings: Settings
) -> LLM:
    """An untrusted file may name a host, but only a key of its own goes there."""
    llm: LLM = make()

    def origin(key: str) -> Layer | None:
        return config.origin(*path, key) or config.origin("llm", key)

    address = origin("base_url") if values["base_url"] else None
    if address is None and llm.endpoint.api_key == os.environ.get("LLM_BACKEND_API_KEY"):
        # The general key would follow the file's choice of vendor.
        moved = llm.backend != Backend.OPENAI and "LLM_BACKEND" not in settings.model_fields_set
        address = origin("backend") if moved and not llm.endpoint.base_url else None
    key = origin("api_key") if values["api_key"] else None
    if address is None or address.trusted or not llm.endpoint.api_key or (key and not key.trusted):
        return llm
    if llm.backend == Backend.LOCALHOST:
        return make(api_key="")  # type: ignore[no-any-return]
    raise ConfigError(
        f"{address.name} would send your key to another host. Read the file, then run: minimal-agent trust"
    )


def _backend_at(config: Config, layer: Layer | None) -> str | None:
    if layer is None:
        return None
    below = Config(config.layers[: config.layers.index(layer) + 1]).table("llm", LLMSettings).backend
    return backend_name(below) if below else None


def _environment_is_for(settings: Settings, backend: str) -> bool:
    return "LLM_BACKEND" not in settings.model_fields_set or backend == settings.LLM_BACKEND


def _default_backend(settings: Settings, chosen: ModelSettings, table: ModelSettings) -> Backend:
    if settings.LLM_BACKEND_API_KEY or chosen.api_key or table.api_key:
        return Backend.OPENAI
    keyed = [backend for backend in _KEYED if getattr(settings, f"{backend.upper()}_API_KEY")]
    if settings.LLM_BACKEND_BASE_URL or chosen.base_url or table.base_url:
        return Backend.OPENAI if Backend.OPENAI in keyed else Backend.LOCALHOST
    return keyed[0] if keyed else Backend.LOCAL


def _default_model(settings: Settings, backend: str) -> str:
    if backend == Backend.LOCAL:
        return "auto"
    if backend in (Backend.OPENAI, Backend.LOCALHOST):
        return settings.LLM_MODEL
    if backend == Backend.OPENROUTER:
        return f"openai/{settings.LLM_MODEL}"
    raise ConfigError(f"No model is set for the backend {str(backend)!r}. Set LLM_MODEL, or pass --model.")
