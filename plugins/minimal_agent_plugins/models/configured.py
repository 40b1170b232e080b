"""Making the `LLM` that the settings describe."""

from minimal_agent import LLM, ConfigError
from minimal_agent.config import Config

from .backend import Backend
from .ceiling import over_ceiling
from .choosing import backend_of, choose, with_environment
from .environment import Settings, current_settings
from .key_command import KeyCommand
from .tables import TIERS, LLMSettings, ModelSettings
from .untrusted import announce_env_file, check_base_model, judge_prices, redirects_key
from .vendors import CLOUDS

AUTO = "auto"
"""Stands for the embedded model, whose real name is known only once it is loaded."""


def configured_llm(config: Config, model: str | None = None) -> LLM:
    """`model` is a class or a plain name, and by default what the settings choose."""
    llm = within_ceiling(config, _configured(config, model))
    if model is None:
        announce_env_file(llm, config)
    llm.fallbacks = [within_ceiling(config, _configured(config, name)) for name in llm.settings.fallbacks]
    return llm


def named_llm(config: Config, name: str, beside: LLM) -> LLM:
    classes = map(str.lower, config.table("llm", LLMSettings).models)
    if name.lower() in (*TIERS, *classes):
        return configured_llm(config, name)
    return within_ceiling(config, beside.sibling(name))


def within_ceiling(config: Config, llm: LLM) -> LLM:
    if problem := over_ceiling(config, llm):
        raise ConfigError(problem)
    return llm


def _configured(config: Config, model: str | None) -> LLM:
    settings, config = current_settings(), with_environment(config)
    name, chosen = choose(config, model, settings)
    backend = backend_of(settings, chosen)
    check_base_model(chosen, config, name)
    llm = _make(chosen, backend, settings)
    if not llm.endpoint.model:
        raise ConfigError(
            f"No model is set for the backend {str(backend)!r}. Set LLM_MODEL, or pass --model."
        )
    if culprit := redirects_key(llm, chosen, config, name, settings):
        if backend != Backend.LOCALHOST or chosen.api_key_command or chosen.default_headers:
            signs_in = chosen.auth or backend in CLOUDS
            deed = "choose where your cloud credentials go" if signs_in else "send your key to another host"
            raise ConfigError(f"{culprit.name} would {deed}. Read the file, then run: minimal-agent trust")
        llm = _make(chosen.model_copy(update={"api_key": ""}), backend, settings)
    judge_prices(llm, chosen, name, config, settings)
    return llm


def _make(chosen: ModelSettings, backend: str, settings: Settings) -> LLM:
    if chosen.api_key and chosen.api_key_command:
        raise ConfigError("Both api_key and api_key_command are set. Keep one.")
    defaults: dict[str, str] = {
        Backend.LOCAL: AUTO,
        Backend.OPENAI: settings.LLM_MODEL,
        Backend.LOCALHOST: settings.LLM_MODEL,
        Backend.OPENROUTER: f"openai/{settings.LLM_MODEL}",
    }
    return LLM(
        chosen.model or defaults.get(backend, ""),
        backend=backend,
        reasoning_config=chosen.reasoning,
        api_key=KeyCommand(chosen.api_key_command) if chosen.api_key_command else chosen.api_key,
        default_headers=chosen.default_headers,
        base_url=chosen.base_url,
        timeout=chosen.timeout,
        max_retries=chosen.max_retries,
        settings=chosen,
    )
