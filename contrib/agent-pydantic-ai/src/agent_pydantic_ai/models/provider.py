"""The two ways to a model: by the name of a backend, and as an object."""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from minimal_agent import LLM, ConfigError
from minimal_agent.llm import Connection, Endpoint, Provider, ReasoningConfig

if TYPE_CHECKING:
    from pydantic_ai.models import Model

PREFIX = "pydantic-ai-"


def _vendors() -> list[str]:
    """The names of pydantic-ai's providers, found without importing it."""
    spec = find_spec("pydantic_ai")
    folders = [str(Path(spec.origin).parent / "providers")] if spec and spec.origin else []
    names = {each.name.replace("_", "-") for each in iter_modules(folders) if not each.name.startswith("_")}
    # claude-agent starts a program that has tools of its own, which a settings file must not choose.
    return sorted(names - {"claude-agent", "gateway"} | {"openai-chat", "google-interactions"})


VENDORS = _vendors()


class NamedModels(Provider):
    """The vendor is part of the backend's name, so the rules that keep a key with its backend hold."""

    backends = tuple(PREFIX + vendor for vendor in VENDORS)

    def connect(self, endpoint: Endpoint) -> Connection:
        from .building import build
        from .connection import ModelConnection

        return ModelConnection(endpoint, partial(build, endpoint.backend.removeprefix(PREFIX), endpoint))


class GivenModel(Provider):
    backends = ()

    def __init__(self, model: "Model") -> None:
        self._model = model

    def connect(self, endpoint: Endpoint) -> Connection:
        from .connection import ModelConnection

        if endpoint.model != self._model.model_name:
            raise ConfigError(
                f"The pydantic-ai model {self._model.model_name!r} cannot serve {endpoint.model!r}. "
                "Make another with as_llm(), or name that model in a class under [llm.models]."
            )
        return ModelConnection(endpoint, lambda: self._model)


def as_llm(
    model: "Model",
    *,
    timeout: float | None = None,
    max_retries: int | None = None,
    reasoning_config: ReasoningConfig | None = None,
    settings: Mapping[str, Any] | None = None,
    fallbacks: Sequence[LLM] = (),
) -> LLM:
    """An `LLM` whose calls go through this model, and its client. The other arguments are `LLM`'s."""
    from pydantic_ai.models import Model

    if not isinstance(model, Model):
        raise ConfigError(
            f"as_llm() takes a pydantic-ai model, not a {type(model).__name__}. "
            f'To name one, write Agent("{PREFIX}google:MODEL").'
        )
    return LLM(
        model.model_name,
        backend=PREFIX + model.system,
        provider=GivenModel(model),
        api_key="",
        timeout=timeout,
        max_retries=max_retries,
        reasoning_config=reasoning_config,
        settings=settings,
        fallbacks=fallbacks,
    )
