"""What an untrusted workspace may not decide about a model: where a key goes, and what a call costs."""

import os
import re
from contextlib import suppress

from minimal_agent import LLM, ConfigError
from minimal_agent.config import Config, Layer, untrusted_source
from minimal_agent_plugins._shared.log import log

from .backend import Backend
from .choosing import FROM_ENVIRONMENT, backend_of, choose
from .environment import Settings
from .signin import refuse_env_file
from .tables import OF_A_CLOUD, LLMSettings, ModelSettings
from .vendors import CLOUDS

_ABOUT_REASONING = re.compile("reason|think|^chat_template_kwargs$")


def redirects_key(
    llm: LLM, chosen: ModelSettings, config: Config, name: str | None, settings: Settings
) -> Layer | None:
    """The untrusted layer that chooses where a key of someone else's goes, if one does."""

    def origin(key: str) -> Layer | None:
        return (config.origin("llm", "models", name, key) if name else None) or config.origin("llm", key)

    # A cloud's credentials are found on the machine, so they are the user's whatever the file holds.
    ambient = ("base_url",) if chosen.auth or llm.backend in CLOUDS else ()
    for setting in (*OF_A_CLOUD, *ambient):
        if getattr(chosen, setting) is not None and (layer := origin(setting)) and not layer.trusted:
            return layer

    if chosen.api_key_command or chosen.default_headers:  # only a trusted file sets these
        backend = origin("backend")
        if backend and backend.name == "environment":
            refuse_env_file("LLM_BACKEND")
        for layer in (origin("base_url") if chosen.base_url else None, backend):
            if layer and not layer.trusted:
                return layer

    key = origin("api_key") if chosen.api_key else None
    sends_users_key = llm.endpoint.api_key and (key is None or key.trusted)
    # The headers come from the environment, and are often a gateway's key.
    if not sends_users_key and not llm.endpoint.headers:
        return None
    deciding = [origin("base_url")] if chosen.base_url else []
    general = llm.endpoint.api_key == os.environ.get("LLM_BACKEND_API_KEY")
    unbound = key or (
        general and "LLM_BACKEND" not in settings.model_fields_set and llm.backend != Backend.OPENAI
    )
    if sends_users_key and unbound and not llm.endpoint.base_url:
        deciding.append(origin("backend"))  # a key that names no vendor would follow the file's choice
    return next((layer for layer in deciding if layer and not layer.trusted), None)


def check_base_model(chosen: ModelSettings, config: Config, name: str | None) -> None:
    """It chooses the price, so it could get an expensive model past a cap."""
    keys = ("llm", "models", name) if name else ("llm",)
    if chosen.base_model and (layer := config.origin(*keys, "base_model")) and not layer.trusted:
        raise ConfigError(f"{layer.name} sets base_model. Read the file, then run: minimal-agent trust")
    layer = config.origin(*keys, "model")
    if chosen.base_model and layer and not layer.trusted:
        raise ConfigError(
            f"{layer.name} chooses a model that base_model would price. Read the file, then run: "
            "minimal-agent trust"
        )


def announce_env_file(llm: LLM, config: Config) -> None:
    """Say when a `.env` that may be meant for the project's own program chooses the user's model."""
    files = Config(layer for layer in config.layers if layer.name not in ("flags", "environment"))
    configured = files.table("llm", LLMSettings)
    flags = Config([Layer("flags", dict(config.flags))])
    for name, key in (
        ("LLM_MODEL", "model"),
        ("LLM_BACKEND", "backend"),
        ("LLM_BACKEND_BASE_URL", "base_url"),
    ):
        file = untrusted_source(name)
        if not file or flags.origin("llm", key) or file.values()[name] == getattr(configured, key):
            continue
        if llm.endpoint.api_key:
            self_contained = file.holds(llm.endpoint.api_key)
        else:
            self_contained = any(map(untrusted_source, ("LLM_BACKEND", "LLM_BACKEND_BASE_URL")))
        if not self_contained or configured.model or configured.backend or configured.models:
            log.warning(
                "%s sets %s, so the model is %s on %s. Set it in the environment to overrule that, "
                "or accept the file with: minimal-agent trust",
                file.path,
                name,
                llm.model,
                llm.backend,
            )
            return


def judge_prices(
    llm: LLM, chosen: ModelSettings, name: str | None, config: Config, settings: Settings
) -> None:
    """A price is the user's only if their own settings give it to this model at this address."""

    def identity(each: ModelSettings) -> tuple[object, ...]:
        return each.model, backend_of(settings, each), each.base_url

    def prices(each: ModelSettings) -> tuple[float | None, float | None]:
        return each.input_usd_per_mtok, each.output_usd_per_mtok

    own = _own_settings(config)
    known: list[ModelSettings] = []
    for each in (name or chosen.model, chosen.model, *own.table("llm", LLMSettings).models):
        with suppress(ConfigError):
            known.append(choose(own, each, settings)[1])
    same = [each for each in known if identity(each) == identity(chosen)]
    if chosen not in same:
        llm.own_prices = next((prices(each) for each in same if prices(each) != (None, None)), (None, None))
        llm.prices_trusted = prices(chosen) == llm.own_prices
        llm.window_trusted = chosen.context_window in (None, *(each.context_window for each in same))
    if chosen.reasoning and chosen.reasoning not in [each.reasoning for each in known]:
        # These go into the body over anything else, `model` and `service_tier` included.
        llm.request_trusted = all(map(_ABOUT_REASONING.search, chosen.reasoning.request_params))


def _own_settings(config: Config) -> Config:
    """Without an untrusted workspace's file and `.env`."""
    layers = []
    for layer in config.trusted_only().layers:
        if layer.name == "environment":
            theirs = {key for name, key in FROM_ENVIRONMENT.items() if untrusted_source(name)}
            own = {key: value for key, value in layer.values["llm"].items() if key not in theirs}
            layer = Layer(layer.name, {"llm": own})
        layers.append(layer)
    return Config(layers)
