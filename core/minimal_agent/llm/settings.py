"""The `[llm]` table, and the model that it comes to."""

import os
import re
from contextlib import suppress

from ..config.environment import Settings, backend_name, current_settings, set_by_untrusted_file
from ..config.layers import Config, Layer
from ..errors import ConfigError
from .ceiling import over_ceiling
from .facade import LLM
from .model_settings import TIERS, LLMSettings, ModelSettings
from .provider import Backend

_KEYED = (Backend.OPENAI, Backend.ANTHROPIC, Backend.OPENROUTER)
_OF_ONE_MODEL = ("context_window", "max_output_tokens", "input_usd_per_mtok", "output_usd_per_mtok")
_ABOUT_REASONING = re.compile("reason|think|^chat_template_kwargs$")
_FROM_ENVIRONMENT = {
    "LLM_MODEL": "model",
    "LLM_BACKEND": "backend",
    "OPENAI_TIMEOUT": "timeout",
    "OPENAI_MAX_RETRIES": "max_retries",
}


def with_environment(config: Config) -> Config:
    """The environment as a layer, over the files and under the flags."""
    settings = current_settings()
    given = settings.model_fields_set
    table = {key: getattr(settings, name) for name, key in _FROM_ENVIRONMENT.items() if name in given}
    files = [layer for layer in config.layers if layer.name not in ("flags", "environment")]
    flags = [layer for layer in config.layers if layer.name == "flags"]
    environment = [Layer("environment", {"llm": table})] if table else []
    return Config([*files, *environment, *flags], config.workspace, config.agent)


def configured_llm(config: Config, model: str | None = None) -> LLM:
    """`model` is a class or a plain name, and by default what the settings choose."""
    llm = within_ceiling(config, _configured(config, model))
    llm.fallbacks = [within_ceiling(config, _configured(config, name)) for name in llm.settings.fallbacks]
    return llm


def within_ceiling(config: Config, llm: LLM) -> LLM:
    if problem := over_ceiling(config, llm):
        raise ConfigError(problem)
    return llm


def _choose(config: Config, model: str | None, settings: Settings) -> tuple[str | None, ModelSettings]:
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


def _configured(config: Config, model: str | None) -> LLM:
    settings, config = current_settings(), with_environment(config)
    name, chosen = _choose(config, model, settings)
    backend = _backend(settings, chosen)
    llm = _make(chosen, backend, settings)
    if not llm.endpoint.model:
        raise ConfigError(
            f"No model is set for the backend {str(backend)!r}. Set LLM_MODEL, or pass --model."
        )
    if culprit := _redirects_key(llm, chosen, config, name, settings):
        if backend != Backend.LOCALHOST:
            raise ConfigError(
                f"{culprit.name} would send your key to another host. Read the file, then run: "
                "minimal-agent trust"
            )
        llm = _make(chosen.model_copy(update={"api_key": ""}), backend, settings)
    _judge_prices(llm, chosen, name, _own_settings(config), settings)
    return llm


def _own_settings(config: Config) -> Config:
    """Without an untrusted workspace's file and `.env`."""
    layers = []
    for layer in config.trusted_only().layers:
        if layer.name == "environment":
            theirs = {key for name, key in _FROM_ENVIRONMENT.items() if set_by_untrusted_file(name)}
            own = {key: value for key, value in layer.values["llm"].items() if key not in theirs}
            layer = Layer(layer.name, {"llm": own})
        layers.append(layer)
    return Config(layers)


def _judge_prices(llm: LLM, chosen: ModelSettings, name: str | None, own: Config, settings: Settings) -> None:
    """A price is the user's only if their own settings give it to this model at this address."""

    def identity(each: ModelSettings) -> tuple[object, ...]:
        return each.model, _backend(settings, each), each.base_url

    def prices(each: ModelSettings) -> tuple[float | None, float | None]:
        return each.input_usd_per_mtok, each.output_usd_per_mtok

    known: list[ModelSettings] = []
    for each in (name or chosen.model, chosen.model, *own.table("llm", LLMSettings).models):
        with suppress(ConfigError):
            known.append(_choose(own, each, settings)[1])
    same = [each for each in known if identity(each) == identity(chosen)]
    if chosen not in same:
        llm.own_prices = next((prices(each) for each in same if prices(each) != (None, None)), (None, None))
        llm.prices_trusted = prices(chosen) == llm.own_prices
        llm.window_trusted = chosen.context_window in (None, *(each.context_window for each in same))
    if chosen.reasoning and chosen.reasoning not in [each.reasoning for each in known]:
        # These go into the body over anything else, `model` and `service_tier` included.
        llm.request_trusted = all(map(_ABOUT_REASONING.search, chosen.reasoning.request_params))


def _backend(settings: Settings, chosen: ModelSettings) -> Backend | str:
    return backend_name(chosen.backend or _default_backend(settings, chosen))


def _general(config: Config, table: LLMSettings, settings: Settings) -> ModelSettings:
    """`[llm]` itself. Its address and key belong to the backend named with them, and yield to the
    environment.
    """
    values = {key: getattr(table, key) for key in ModelSettings.model_fields}
    for key, variable in (
        ("base_url", settings.LLM_BACKEND_BASE_URL),
        ("api_key", settings.LLM_BACKEND_API_KEY),
    ):
        if layer := config.origin("llm", key):
            theirs = _as_of(config, layer).backend
            if variable or (theirs and backend_name(theirs) != backend_name(table.backend)):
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
        inherited += ["base_url", "api_key", "api", "reasoning"]
    return own.model_copy(
        update={key: getattr(general, key) for key in inherited if getattr(own, key) is None}
    )


def _make(chosen: ModelSettings, backend: str, settings: Settings) -> LLM:
    defaults: dict[str, str] = {
        Backend.LOCAL: "auto",
        Backend.OPENAI: settings.LLM_MODEL,
        Backend.LOCALHOST: settings.LLM_MODEL,
        Backend.OPENROUTER: f"openai/{settings.LLM_MODEL}",
    }
    return LLM(
        chosen.model or defaults.get(backend, ""),
        backend=backend,
        reasoning_config=chosen.reasoning,
        api_key=chosen.api_key,
        base_url=chosen.base_url,
        timeout=chosen.timeout,
        max_retries=chosen.max_retries,
        settings=chosen,
    )


def _redirects_key(
    llm: LLM, chosen: ModelSettings, config: Config, name: str | None, settings: Settings
) -> Layer | None:
    """The untrusted layer that chooses where a key of someone else's goes, if one does."""

    def origin(key: str) -> Layer | None:
        return (config.origin("llm", "models", name, key) if name else None) or config.origin("llm", key)

    key = origin("api_key") if chosen.api_key else None
    if not llm.endpoint.api_key or (key and not key.trusted):
        return None
    deciding = [origin("base_url")] if chosen.base_url else []
    general = llm.endpoint.api_key == os.environ.get("LLM_BACKEND_API_KEY")
    unbound = key or (
        general and "LLM_BACKEND" not in settings.model_fields_set and llm.backend != Backend.OPENAI
    )
    if unbound and not llm.endpoint.base_url:
        deciding.append(origin("backend"))  # a key that names no vendor would follow the file's choice
    return next((layer for layer in deciding if layer and not layer.trusted), None)


def _default_backend(settings: Settings, chosen: ModelSettings) -> Backend:
    if settings.LLM_BACKEND_API_KEY or chosen.api_key:
        return Backend.OPENAI
    keyed = [backend for backend in _KEYED if getattr(settings, f"{backend.upper()}_API_KEY")]
    if settings.LLM_BACKEND_BASE_URL or chosen.base_url:
        return Backend.OPENAI if Backend.OPENAI in keyed else Backend.LOCALHOST
    return keyed[0] if keyed else Backend.LOCAL
