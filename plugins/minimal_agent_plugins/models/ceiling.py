"""`max_class`: the most expensive class of model that may be used."""

from minimal_agent import LLM
from minimal_agent.config import Config

from .backend import backend_name
from .environment import current_settings
from .tables import TIERS, LLMSettings


def over_ceiling(config: Config, llm: LLM) -> str | None:
    """Why a model is refused, if it is. It goes by the model itself, whatever name it was asked by."""
    if not llm.generates:
        return None
    # The user's own ceiling is judged by the user's own classes, so that an agent or an untrusted file
    # cannot redefine them.
    owners = [layer for layer in config.layers if layer.trusted and not layer.narrows]
    judges = [config] if len(owners) == len(config.layers) else [Config(owners), config]
    for table in (each.table("llm", LLMSettings) for each in judges):
        if table.max_class is None:
            continue
        within = TIERS[: TIERS.index(table.max_class) + 1]
        allowed = {
            name: each
            for name, each in table.models.items()
            if (name.lower() if name.lower() in TIERS else each.tier) in within
        }
        # A class that names no backend is on `[llm]`'s, which the environment may have changed.
        general = {backend_name(table.backend or llm.backend)}
        if "LLM_BACKEND" in (ambient := current_settings()).model_fields_set:
            general.add(ambient.LLM_BACKEND)
        if not any(
            each.model in (llm.model, llm.endpoint.model)
            and llm.backend in ({backend_name(each.backend)} if each.backend else general)
            for each in allowed.values()
        ):
            return (
                f"The model {llm.model!r} is not in a class at or below llm.max_class = {table.max_class!r}. "
                f"Allowed: {', '.join(allowed) or 'none, so define one under [llm.models]'}."
            )
    return None
