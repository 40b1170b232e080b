"""The kernel's `ModelChooser`. `LLM(...)` needs only `resolve`, so the rest is imported when used."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from minimal_agent import LLM, ConfigError
from minimal_agent.config import Config
from minimal_agent.llm import (
    AuthenticationError,
    BadRequestError,
    Endpoint,
    Provider,
    QuotaError,
    Resolved,
    UnreachableError,
)

from .backend import Backend, backend_name
from .endpoint import resolve_endpoint
from .environment import current_settings
from .signin import client_backend, client_endpoint
from .tables import LLMSettings, ModelSettings, given_settings

if TYPE_CHECKING:
    from minimal_agent.llm import OutputType
    from minimal_agent.plugins import Runtime
    from minimal_agent.session import SessionMeta

_NO_SUCH_MODEL = (
    r"(?i)model.*(not found|not exist|decommissioned|deprecated|retired)|(invalid|unknown|not a valid) model"
)
_ABOUT_FORMAT = r"(?i)schema|grammar|(response|output|text)[_. ](format|config)|json mode|structured output"


class Chooser:
    def resolve(self, given: Endpoint, settings: object) -> Resolved:
        own, environment = given_settings(settings), current_settings()
        if given.client is None:
            backend = backend_name(given.backend or Backend.OPENAI)
            endpoint = resolve_endpoint(given, backend, own, environment)
        else:
            reached = client_backend(given.client)
            backend = backend_name(given.backend or reached)
            endpoint = client_endpoint(given, backend, own)
        return Resolved(backend, endpoint, own, environment.OPENAI_MAX_RETRIES, isinstance(backend, Backend))

    def find_provider(self, endpoint: Endpoint, runtime: "Runtime | None") -> "tuple[Provider, Runtime]":
        from .providers import find_provider

        return find_provider(endpoint, runtime)

    def check_table(self, config: Config) -> None:
        if any("llm" in layer.values for layer in config.layers):
            config.table("llm", LLMSettings)

    def check_given(self, given: Config, llm: LLM) -> None:
        table = given.flags.get("llm")
        keys = {key.lower() for key in table} if isinstance(table, Mapping) else set()
        # Classes take their connection from `[llm]`.
        useless = {"model"} if "models" in keys else set(ModelSettings.model_fields)
        if unused := sorted(keys & useless):
            raise ConfigError(
                f"config= sets llm.{unused[0]}, which cannot change the {llm!r} that the agent was given. "
                "Pass it to LLM(...), or use Agent.from_config(config=...)."
            )

    def configured(self, config: Config) -> LLM:
        from .configured import configured_llm

        return configured_llm(config)

    def named(self, config: Config, name: str, beside: LLM) -> LLM:
        from .configured import named_llm

        return named_llm(config, name, beside)

    async def resumed(
        self, today: LLM, meta: "SessionMeta", runtime: "Runtime", agent: str, workspace: Path | None
    ) -> LLM:
        from .resume import resumed_llm

        return await resumed_llm(today, meta, runtime, agent, workspace)

    def is_gone(self, error: BaseException) -> bool:
        if isinstance(error, BadRequestError):
            return error.status in (404, 410) or bool(re.search(_NO_SUCH_MODEL, str(error)))
        return isinstance(error, AuthenticationError | QuotaError | UnreachableError)

    def output_type(self, kind: Any) -> "OutputType":
        from .output import output_type

        return output_type(kind)

    def refuses_format(self, error: BaseException) -> bool:
        return bool(re.search(_ABOUT_FORMAT, str(error)))
