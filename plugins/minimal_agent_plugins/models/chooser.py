"""The kernel's `ModelChooser`. `LLM(...)` needs only `resolve`, so the rest is imported when used."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from minimal_agent import LLM
from minimal_agent.config import Config
from minimal_agent.llm import AuthenticationError, BadRequestError, QuotaError, Resolved, UnreachableError

from .backend import Backend, backend_name
from .endpoint import resolve_endpoint
from .environment import current_settings

if TYPE_CHECKING:
    from minimal_agent.plugins import Runtime
    from minimal_agent.session import SessionMeta

_NO_SUCH_MODEL = (
    r"(?i)model.*(not found|not exist|decommissioned|deprecated|retired)|(invalid|unknown|not a valid) model"
)


class Chooser:
    def resolve(
        self,
        model: str,
        backend: str,
        api_key: str | None,
        base_url: str | None,
        timeout: float | None,
        headers: Mapping[str, str] | None,
    ) -> Resolved:
        settings = current_settings()
        name = backend_name(backend)
        endpoint = resolve_endpoint(settings, model, name, api_key, base_url, timeout, headers)
        return Resolved(name, endpoint, settings.OPENAI_MAX_RETRIES, is_built_in=isinstance(name, Backend))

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
