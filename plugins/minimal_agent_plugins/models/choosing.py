"""Which of the `[llm]` table's values hold for a model or a class."""

from minimal_agent import ConfigError
from minimal_agent.config import Config, Layer, variable

from .backend import Backend, backend_name
from .environment import Settings, current_settings
from .tables import OF_A_CLOUD, TIERS, LLMSettings, ModelSettings

_KEYED = (Backend.OPENAI, Backend.ANTHROPIC, Backend.OPENROUTER)
_OF_ONE_MODEL = (
    "base_model",
    "context_window",
    "max_output_tokens",
    "input_usd_per_mtok",
    "output_usd_per_mtok",
)
FROM_ENVIRONMENT = {
    "LLM_MODEL": "model",
    "LLM_BACKEND": "backend",
    "OPENAI_TIMEOUT": "timeout",
    "OPENAI_MAX_RETRIES": "max_retries",
}


def with_environment(config: Config) -> Config:
    """The environment as a layer, over the files and under the flags."""
    settings = current_settings()
    given = settings.model_fields_set
    table = {key: getattr(settings, name) for name, key in FROM_ENVIRONMENT.items() if name in given}
    files = [layer for layer in config.layers if layer.name not in ("flags", "environment")]
    flags = [layer for layer in config.layers if layer.name == "flags"]
    environment = [Layer("environment", {"llm": table})] if table else []
    return Config([*files, *environment, *flags], config.workspace, config.agent)


def choose(config: Config, model: str | None, settings: Settings) -> tuple[str | None, ModelSettings]:
    """The class, if `model` is one, and its settings."""
    table = config.table("llm", LLMSettings)
    model = model or table.model or ("standard" if "standard" in table.models else None)
    name = next((name for name in table.models if name.lower() == (model or "").lower()), None)
    chosen = _general(config, table, settings).model_copy(update={"model": model})
    if not name and (model or "").lower() in TIERS:
        raise ConfigError(
            f"The class {model!r} is not defined. Add [llm.models.{model}] with its backend and model."
        )
    if not name and table.model and model != table.model:
        chosen = chosen.model_copy(update=dict.fromkeys(_OF_ONE_MODEL))
    if name:
        chosen = _of_class(name, table.models[name], chosen)
    return name, chosen


def backend_of(settings: Settings, chosen: ModelSettings) -> Backend | str:
    return backend_name(chosen.backend or _default_backend(settings, chosen))


def _general(config: Config, table: LLMSettings, settings: Settings) -> ModelSettings:
    """`[llm]` itself. Its address and key belong to the backend named with them, and yield to the
    environment.
    """
    values = {key: getattr(table, key) for key in ModelSettings.model_fields}
    for key, from_environment in (
        ("base_url", settings.LLM_BACKEND_BASE_URL),
        ("api_key", settings.LLM_BACKEND_API_KEY),
        ("api_key_command", settings.LLM_BACKEND_API_KEY),
        ("default_headers", None),
        *((key, None) for key in OF_A_CLOUD),
    ):
        if layer := config.origin("llm", key):
            theirs = _as_of(config, layer).backend
            if from_environment or (theirs and backend_name(theirs) != backend_name(table.backend)):
                values[key] = None
    for key in _OF_ONE_MODEL:
        # Prices and windows belong to the model named with them.
        if (layer := config.origin("llm", key)) and _as_of(config, layer).model not in (None, table.model):
            values[key] = None
    return ModelSettings(**values)


def _as_of(config: Config, layer: Layer) -> LLMSettings:
    return Config(config.layers[: config.layers.index(layer) + 1]).table("llm", LLMSettings)


def _of_class(name: str, own: ModelSettings, general: ModelSettings) -> ModelSettings:
    if not own.model:
        raise ConfigError(f'llm.models.{name} names no model. Add: model = "..."')
    inherited = ["backend", "timeout", "max_retries", "reasoning_continuity"]
    if not own.base_url and backend_name(own.backend or general.backend) == backend_name(general.backend):
        inherited += ["base_url", "default_headers", "api", "reasoning", *OF_A_CLOUD]
        if not own.api_key_command:
            inherited.append("api_key")
        if own.api_key is None and not own.auth:
            inherited.append("api_key_command")
    return own.model_copy(
        update={key: getattr(general, key) for key in inherited if getattr(own, key) is None}
    )


def _default_backend(settings: Settings, chosen: ModelSettings) -> Backend:
    if settings.LLM_BACKEND_API_KEY or chosen.api_key or chosen.api_key_command:
        return Backend.OPENAI
    keyed = [backend for backend in _KEYED if getattr(settings, f"{backend.upper()}_API_KEY")]
    if variable("ANTHROPIC_AUTH_TOKEN"):
        keyed.append(Backend.ANTHROPIC)
    if settings.LLM_BACKEND_BASE_URL or chosen.base_url:
        return Backend.OPENAI if Backend.OPENAI in keyed else Backend.LOCALHOST
    return keyed[0] if keyed else Backend.LOCAL
