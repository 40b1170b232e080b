"""What requests must look like, by backend and by model.

Stop reasons and the wording of errors hold for any server, since gateways pass them on. They are data too,
in `chat_completions/stops.py` and `chat_completions/wording.py`.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

from attrs import evolve, field, frozen

from minimal_agent.llm import Endpoint

LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_RANKS = {level: rank for rank, level in enumerate(LEVELS)} | {"default": LEVELS.index("medium")}
_VERSION = r"(?:claude-(?:[a-z]+-)?|gpt-)(\d)(?!\d)(?:[-.](\d\d?)(?!\d))?"
_USUAL_CALL_ID = re.compile(r"[!-~]{1,40}")


@frozen(kw_only=True)
class Dialect:
    """A backend's ways. `MODELS` changes them for some of its models."""

    # Where it is
    url: str | None = None
    path: str = ""
    """Added to a base URL that is only a host."""
    url_variables: tuple[str, ...] = ()
    """What its SDK, LiteLLM and pydantic-ai read, so that a gateway set up for those is not passed by."""
    key_variable: str | None = None
    """None means that the backend works without a key."""
    other_key_variable: str | None = None
    bearer_variable: str | None = None
    """A key from this variable goes in `Authorization` alone."""
    key_header: str | None = None
    """Where the key goes besides `Authorization`."""
    headers_variable: str | None = None
    header_variables: Mapping[str, str] = field(factory=dict)
    """Single headers that its SDK takes from the environment."""
    openai_variables: bool = False
    """Whether `llm.raw` keeps what the openai SDK takes from OPENAI_* variables."""
    is_cloud: bool = False
    """Whether the cloud's own library signs in where there is no key."""
    place_variables: Mapping[str, tuple[str, ...]] = field(factory=dict)
    """What may name a cloud's region and project."""
    takes_entra: bool = False
    names_app: bool = False
    """Whether it is told the site and the app that call it."""
    price_list: str | None = None
    """Its id in genai-prices, where that is not the backend's name."""
    regional_markup: float = 1.0
    """What the listed price is multiplied by, in any region but the global one."""

    # Which format
    api: Literal["chat", "responses", "messages"] = "chat"
    api_at: str = ""
    """A pattern for the base URLs that are known to serve `api`. Any other gets "chat"."""

    # Options
    limit_field: str = "max_tokens"
    renamed: Mapping[str, str] = field(factory=dict)
    dropped: tuple[str, ...] = ()
    """Fields that it refuses, and that would not change the answer."""
    refused: tuple[str, ...] = ()
    """Options that it lacks, and that would."""
    asks_to_cache: bool = False
    """Whether a prompt is cached only on request."""

    # Tools
    call_id: re.Pattern[str] = _USUAL_CALL_ID
    """The call ids that go out unchanged. Some models read meaning into their own."""
    schemas: str | None = "openai"
    """The style of `rewrite_schema`. None sends tool schemas as they are."""
    aliases_parameters: bool = False
    """Whether it refuses a parameter with a name such as `$top`."""
    signs_calls: bool = False
    """Whether it refuses a batch of calls whose first has no thought signature."""

    # Structured output
    structured: Literal["with_tools", "without_tools", "json_object", "never"] = "without_tools"
    """When chat completions heed a schema. Most servers apply it to every reply, so no tool is called."""
    hides_schema: bool = False
    """Whether it enforces a schema without showing it to the model."""
    output_format: bool | None = None
    """Whether Messages enforces a schema. None is not known."""

    # Reasoning
    efforts: tuple[str, ...] | None = None
    """The levels that it takes. None is not known, and empty means that it refuses the field."""
    not_in_chat: tuple[str, ...] = ()
    """Those of them that chat completions lack."""
    effort_with_chat_tools: str | None = None
    reasoning_field: str | None = None
    """Where an assistant message may carry its reasoning as text."""
    needs_reasoning: bool = False
    """Whether it refuses an assistant message with no `reasoning_content`."""
    echoes_reasoning: bool = False
    """Whether reasoning that came with a call goes back within that turn."""
    encrypts_reasoning: bool = True
    """Whether Responses may be asked for encrypted reasoning."""
    adaptive_thinking: bool = False
    """Whether Messages takes an effort, in place of a budget of tokens."""
    thinking_off: str = "disabled"
    binds_thinking: bool = False
    """Whether a thinking block holds only while everything before it stays the same."""
    output_limit: int | None = None
    """A limit that it is known to take, for Messages, which requires one."""

    @property
    def takes_schema(self) -> bool:
        return self.structured in ("with_tools", "without_tools")


DIALECTS = {
    "openai": Dialect(
        url="https://api.openai.com/v1",
        url_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        key_variable="OPENAI_API_KEY",
        headers_variable="OPENAI_CUSTOM_HEADERS",
        header_variables={"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
        openai_variables=True,
        api="responses",
        api_at=r"https://([a-z]+\.)?api\.openai\.com(:443)?(/|\Z)",  # regions have hosts of their own
        limit_field="max_completion_tokens",
        not_in_chat=("max",),
    ),
    "azure": Dialect(
        path="/openai/v1",
        url_variables=("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
        key_variable="AZURE_API_KEY",
        other_key_variable="AZURE_OPENAI_API_KEY",
        key_header="api-key",
        takes_entra=True,
        api_at=r"(?!.*/deployments/)",
        limit_field="max_completion_tokens",
        not_in_chat=("max",),
    ),
    "anthropic": Dialect(
        url="https://api.anthropic.com/v1",
        url_variables=("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
        key_variable="ANTHROPIC_API_KEY",
        other_key_variable="ANTHROPIC_AUTH_TOKEN",
        bearer_variable="ANTHROPIC_AUTH_TOKEN",
        headers_variable="ANTHROPIC_CUSTOM_HEADERS",
        api="messages",
        call_id=re.compile(r"[a-zA-Z0-9_-]{1,40}"),
        schemas="anthropic",
        aliases_parameters=True,
        structured="never",
    ),
    "openrouter": Dialect(
        url="https://openrouter.ai/api/v1",
        url_variables=("OPENROUTER_API_BASE",),
        key_variable="OPENROUTER_API_KEY",
        names_app=True,
        call_id=re.compile(r"[!-~]{1,128}"),  # Gemini's hold the tool's name, and its signatures name them
        reasoning_field="reasoning",
    ),
    "gemini": Dialect(
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        path="/v1beta/openai",
        url_variables=("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
        key_variable="GEMINI_API_KEY",
        price_list="google",
        schemas="gemini",
        signs_calls=True,
        efforts=("minimal", "low", "medium", "high"),
    ),
    "deepseek": Dialect(
        url="https://api.deepseek.com/v1",
        url_variables=("DEEPSEEK_API_BASE",),
        key_variable="DEEPSEEK_API_KEY",
        structured="json_object",
        needs_reasoning=True,
    ),
    "groq": Dialect(
        url="https://api.groq.com/openai/v1",
        path="/openai/v1",
        url_variables=("GROQ_BASE_URL", "GROQ_API_BASE"),
        key_variable="GROQ_API_KEY",
        limit_field="max_completion_tokens",
        refused=("n", "logprobs", "top_logprobs"),
        call_id=re.compile(r"[!-~]{1,64}"),
        structured="json_object",
    ),
    "mistral": Dialect(
        url="https://api.mistral.ai/v1",
        path="/v1",
        url_variables=("MISTRAL_API_BASE",),
        key_variable="MISTRAL_API_KEY",
        renamed={"seed": "random_seed"},
        dropped=("user", "stream_options"),  # its streams end with the usage anyway
        refused=("logprobs", "top_logprobs"),
        call_id=re.compile(r"[a-zA-Z0-9]{9}"),
    ),
    "xai": Dialect(
        url="https://api.x.ai/v1",
        path="/v1",
        url_variables=("XAI_API_BASE",),
        key_variable="XAI_API_KEY",
        price_list="x-ai",
        refused=("stop",),
    ),
    "together": Dialect(
        url="https://api.together.xyz/v1",
        path="/v1",
        url_variables=("TOGETHER_BASE_URL", "TOGETHER_AI_API_BASE"),
        key_variable="TOGETHER_API_KEY",
        other_key_variable="TOGETHERAI_API_KEY",
        hides_schema=True,
    ),
    "bedrock": Dialect(
        other_key_variable="AWS_BEARER_TOKEN_BEDROCK",
        is_cloud=True,
        place_variables={"region": ("AWS_REGION", "AWS_DEFAULT_REGION")},
        price_list="aws",
        limit_field="max_completion_tokens",
    ),
    "vertex": Dialect(
        is_cloud=True,
        place_variables={
            "region": ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"),
            "project": ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"),
        },
        price_list="google",
    ),
    "ollama": Dialect(
        url="http://127.0.0.1:11434/v1",
        path="/v1",
        url_variables=("OLLAMA_BASE_URL", "OLLAMA_API_BASE"),
        schemas="ollama",
        hides_schema=True,
        reasoning_field="reasoning",
    ),
    "vllm": Dialect(
        url="http://127.0.0.1:8000/v1",
        path="/v1",
        url_variables=("VLLM_BASE_URL",),
        hides_schema=True,
        reasoning_field="reasoning",
        echoes_reasoning=True,
    ),
    "llamacpp": Dialect(
        url="http://127.0.0.1:8080/v1",
        path="/v1",
        schemas=None,  # it makes a grammar of one, so the original holds the model to more
        reasoning_field="reasoning_content",
        echoes_reasoning=True,
    ),
    "localhost": Dialect(reasoning_field="reasoning_content", echoes_reasoning=True),
}

CLOUDS = tuple(name for name, dialect in DIALECTS.items() if dialect.is_cloud)

NO_VENDOR = {"local", "localhost", "ollama", "vllm", "llamacpp", "scripted"}
"""The backends that nobody bills for, unless they are at an https address."""

STOP_WHEN_CLOSED = {
    "anthropic",
    "avian",
    "azure",
    "cloudflare",
    "cohere",
    "deepseek",
    "fireworks",
    "novita",
    "openai",
    "together",
    "x-ai",
}
"""The price lists of those that OpenRouter's page on streaming lists as ending the bill with the stream."""


class Models:
    """The models on some backends whose names hold a pattern, from a version on, and how they differ."""

    def __init__(
        self, backends: tuple[str, ...], pattern: str, since: tuple[int, int] = (0, 0), **changes: Any
    ) -> None:
        self.backends, self.pattern, self.since, self.changes = backends, pattern, since, changes

    def include(self, backend: str, model: str) -> bool:
        if (self.backends and backend not in self.backends) or not re.search(self.pattern, model):
            return False
        found = re.search(_VERSION, model)
        return ((int(found[1]), int(found[2] or 0)) if found else (0, 0)) >= self.since


def _levels(lowest: str, highest: str) -> tuple[str, ...]:
    """Few models take "minimal", so it is left out unless it is the lowest."""
    span = LEVELS[LEVELS.index(lowest) : LEVELS.index(highest) + 1]
    return tuple(level for level in span if level != "minimal" or level == lowest)


_ANY = ()
_OPENAI = ("openai", "azure")  # by the model's name too, since these backends also reach other servers
_ANTHROPIC = ("anthropic", *CLOUDS)

# Every row that fits applies, and a later one wins.
MODELS = (
    Models(_OPENAI, r"^(ft:)?(gpt-|o)\d", structured="with_tools"),
    Models(_ANY, r"\b(gpt-[34]|chatgpt)|-chat\b", encrypts_reasoning=False),
    Models(_OPENAI, r"^(ft:)?(gpt-[34]|chatgpt)", efforts=()),
    Models(_OPENAI, r"^(ft:)?o\d", efforts=_levels("low", "high")),
    Models(_OPENAI, r"^gpt-", (5, 0), efforts=_levels("minimal", "high")),
    Models(_OPENAI, r"^gpt-", (5, 1), efforts=_levels("none", "high")),
    Models(_OPENAI, r"^gpt-", (5, 2), efforts=_levels("none", "xhigh")),
    Models(_OPENAI, r"^gpt-", (5, 6), efforts=_levels("none", "max")),
    Models(_OPENAI, r"^gpt-.*-astra", (6, 0), efforts=_levels("low", "max")),
    Models(_OPENAI, r"^gpt-.*-sol", (6, 1), efforts=_levels("low", "max")),
    Models(_OPENAI, r"^gpt-5-pro", efforts=("high",)),
    Models(_OPENAI, r"^gpt-5\.\d-pro", efforts=_levels("medium", "xhigh")),
    Models(_OPENAI, r"^gpt-5-(chat|search)", efforts=()),
    Models(_OPENAI, r"^gpt-5\.\d-chat", efforts=("medium",)),
    # Chat completions refuse tools while these reason. A gateway may have no Responses, so there the
    # default model is told not to reason, and any other's refusal names the setting.
    Models(("azure",), r"^gpt-", (5, 4), api="responses"),
    Models(_OPENAI, r"^gpt-6-luna", effort_with_chat_tools="none"),
    Models(_ANY, r"claude", aliases_parameters=True),
    Models(_ANY, r"claude-(\w+-)?\d", output_format=False),
    Models(_ANY, r"claude", (4, 0), output_limit=32_000),
    Models(_ANY, r"claude", (4, 5), output_format=None),
    Models(_ANY, r"claude", (4, 6), adaptive_thinking=True, efforts=(*_levels("none", "high"), "max")),
    Models(_ANY, r"claude", (4, 7), efforts=_levels("none", "max")),
    Models(_ANY, r"claude-(fable|mythos)", adaptive_thinking=True, efforts=_levels("low", "max")),
    Models(_ANY, r"claude-opus", (5, 5), efforts=_levels("low", "max")),
    Models(_ANY, r"claude-sonnet", (5, 5), thinking_off="between_tools"),
    Models(_ANY, r"claude-sonnet", (5, 6), efforts=_levels("low", "max")),
    Models(_ANTHROPIC, r"claude", (4, 5), output_format=True),
    Models(_ANTHROPIC, r"claude", (5, 1), binds_thinking=True),
    Models(("openrouter",), r"^~?anthropic/", asks_to_cache=True),
    Models(("openrouter",), r"^~?(anthropic|openai)/", call_id=_USUAL_CALL_ID),
    Models(("bedrock",), r"gpt-\d", api="responses"),
    # An ARN that ends in an id of the account's own does not say whose model is behind it.
    Models(CLOUDS, r"claude|^arn:.*:(application-inference-profile|provisioned-model)/", api="messages"),
    Models(("vertex",), r"claude", (4, 5), regional_markup=1.1),
    Models(("vertex",), r"gemini", schemas="gemini", signs_calls=True),
    Models(("gemini",), r"gemini-2\.5-flash", efforts=("none", "minimal", "low", "medium", "high")),
    Models(("groq",), r"gpt-oss|qwen3\.[68]|llama-4|muse-spark", structured="without_tools"),
    Models(("groq",), r"llama|compound", efforts=()),
    Models(("groq",), r"qwen3-32b", efforts=("none", "default")),
    Models(("groq", "together"), r"gpt-oss", efforts=_levels("low", "high")),
    Models(("mistral",), r"^(mistral|magistral)-(small|medium)", efforts=("none", "high")),
    Models(("mistral",), r"^mistral-large-4", efforts=_levels("low", "high")),
    Models(("xai",), r"^grok-3-mini", efforts=("none", "low", "high")),
    Models(("xai",), r"^grok-(4\.3|latest)", efforts=_levels("none", "high")),
    Models(("xai",), r"^grok-4\.5", efforts=_levels("low", "high")),
    Models(("xai",), r"^grok-4\.[67]", efforts=_levels("low", "xhigh")),
    Models(("xai",), r"^grok-(4\.20(?!-multi)|code)", efforts=()),
    Models(("xai",), r"^grok-4\.20.*non-reasoning", refused=()),
)


@lru_cache(256)
def dialect_of(backend: str, model: str = "") -> Dialect:
    """The embedded model is llama.cpp. Another plugin's backend is treated as `localhost` is."""
    dialect = DIALECTS.get("llamacpp" if backend == "local" else backend, DIALECTS["localhost"])
    for models in MODELS if model else ():
        if models.include(backend, model.lower()):
            dialect = evolve(dialect, **models.changes)
    return dialect


def dialect_at(endpoint: Endpoint) -> Dialect:
    """That of the model behind the name, which may be a deployment's or an ARN."""
    return dialect_of(endpoint.backend, endpoint.base_model or endpoint.model)


def api_of(endpoint: Endpoint) -> str:
    """The wire format: the user's choice, or else the usual one at that address."""
    if endpoint.api:
        return endpoint.api
    dialect, url = dialect_at(endpoint), (endpoint.base_url or "").strip()
    return dialect.api if not url or re.match(dialect.api_at, url, re.IGNORECASE) else "chat"


def nearest_effort(effort: Any, dialect: Dialect, api: str) -> Any:
    """The closest level that the model takes, or None if it has none. Of two as close, the higher.

    A word that is not one of `LEVELS` stays as it is.
    """
    if dialect.efforts is None or effort not in LEVELS:
        return effort
    taken = [level for level in dialect.efforts if api != "chat" or level not in dialect.not_in_chat]
    if effort != "none":  # whoever asks for a little reasoning should get some
        taken = [level for level in taken if level != "none"]
    return min(taken, key=lambda level: (abs(_RANKS[level] - _RANKS[effort]), -_RANKS[level]), default=None)
