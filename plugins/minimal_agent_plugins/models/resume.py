"""Which model a stored session goes on with.

A session's folder can come with a cloned repository, so the model that it names is not trusted.
"""

from pathlib import Path

from minimal_agent import LLM, ConfigError
from minimal_agent.config import Config, Layer
from minimal_agent.errors import MinimalAgentError
from minimal_agent.llm import Facts
from minimal_agent.plugins import Runtime
from minimal_agent.session import SessionMeta
from minimal_agent_plugins._shared.log import log

from .backend import Backend
from .configured import AUTO, configured_llm, within_ceiling
from .tables import LLMSettings


async def resumed_llm(
    today: LLM, meta: SessionMeta, runtime: Runtime, agent: str, workspace: Path | None
) -> LLM:
    if today.model != AUTO and today.backend == meta.backend:
        await today.prepare()  # which may complete its name
    if (today.backend, today.model) == (meta.backend, meta.model):
        return today
    made_here = meta.workspace_root == (str(workspace) if workspace else None)
    try:
        own = _make(runtime.config, meta, today, made_here)
        own.use(runtime, agent)
        await own.prepare()
        if today.settings.input_usd_per_mtok is not None and not await _has_price(runtime, own):
            raise ConfigError("The settings no longer give its price.")
    except MinimalAgentError as error:
        log.warning("Session %s cannot go on with %s. %s", meta.session_id, meta.model, error)
        return today
    if today.model != AUTO:
        log.warning(
            "Session %s goes on with its own model, %s, not %s. Change it with --model or /model.",
            meta.session_id,
            own.model,
            today.model,
        )
    return own


def _make(config: Config, meta: SessionMeta, today: LLM, made_here: bool) -> LLM:
    for name, settings in config.table("llm", LLMSettings).models.items():
        if settings.model == meta.model and (llm := configured_llm(config, name)).backend == meta.backend:
            return llm
    same_backend = today.backend == meta.backend
    if not made_here and (not same_backend or meta.backend == Backend.LOCAL):
        raise ConfigError(
            "It was made in another folder, so it cannot choose a backend, or a model to download."
        )
    if same_backend:
        llm = today.sibling(meta.model)
        if today.endpoint.model == AUTO:
            llm.settings = today.settings
        else:
            llm.reasoning_config = None  # how to ask for reasoning belongs to the model
        return within_ceiling(config, llm)
    # As a class of an untrusted file, so that the same rules keep keys at home and hold the ceiling.
    stored = {"llm": {"models": {"stored": {"backend": meta.backend, "model": meta.model}}}}
    layers = [*config.layers, Layer(f"Session {meta.session_id}", stored, trusted=False)]
    return configured_llm(Config(layers, config.workspace, config.agent), "stored")


async def _has_price(runtime: Runtime, llm: LLM) -> bool:
    if Facts not in runtime.container.services:
        return False
    facts = await runtime.service(Facts).of(llm)  # type: ignore[type-abstract]
    return facts.input_usd_per_mtok is not None
