"""What servers' errors mean, by their words, in any of the three formats.

The rows are not by backend, since a gateway passes on the words of the vendor behind it. Each is a regular
expression, and is searched for in the error's codes and message, in lower case.
"""

import re

_WORDING = {
    "no_credit": (
        "insufficient[_ ](quota|credits|balance)",
        "billing_(hard_limit|not_active|error)",
        "credit balance is too low",  # Anthropic
    ),
    "spend_limit": (
        "reached your (specified )?(workspace )?api usage limits?",  # Anthropic, as a 400
        "spend_limit_reached",  # Anthropic, as a 429
        "monthly spend(ing)? limit",  # Anthropic and xAI
        "too many tokens per day",  # Bedrock
        "blocked_api_access",  # Groq
    ),
    "overflow": (
        "context[_ ](length|window)[_ ]exceeded",
        "maximum context length",  # OpenAI, vLLM and Mistral
        "(prompt|input) (is )?too long",  # Anthropic, Bedrock and Ollama
        r"exceed(s|ed)? (the )?(available |max |model's )?context",
        "exceed_context_size_error",  # llama.cpp
        "too many total text bytes",  # Bedrock
        "maximum prompt length",  # xAI
        "input token count.{0,80}exceeds",  # Gemini
        "reduce the length of the messages",  # Groq
        "(longer|greater) than the (model's )?context length",  # Together and LM Studio
        "exceeded model token limit",  # Moonshot
    ),
    # It may speak of the context window, but a shorter conversation would not help.
    "output_limit": (r"max_(completion_|output_|new_)?tokens\W{0,3} (is too large|must be)",),
    # llama.cpp and Ollama answer 500 to an attachment that they will never take.
    "bad_media": (
        "(image|audio) input is not supported",
        "failed to (load|decode) (image|audio)",
        "invalid image",
        "image: unknown format",
        "missing data required for image input",
    ),
    "needs_responses": (
        "(use|only supported in) (the )?/?v1/responses",  # OpenAI
        "chatcompletion operation does not work with the specified model",  # Azure
    ),
    "bad_key": ("invalid_api_key", "api key not valid"),
    # The server checked what the model wrote, and sent this in its place.
    "bad_reply": ("tool_use_failed", "output_parse_failed"),  # Groq
}

# An error inside a 200 often has a name in place of a status.
_STATUSES = {
    401: "authentication|invalid_api_key|unauthenticated",
    403: "permission",
    413: "request_too_large",
    404: "not_found",
    429: "rate_limit|resource_exhausted|too_many_requests",
    400: "invalid|bad_?request|too_large|content_(filter|policy)|validation",
}


def says(meaning: str, text: str) -> bool:
    return any(re.search(words, text) for words in _WORDING[meaning])


def status_named(names: str) -> int | None:
    return next((status for status, words in _STATUSES.items() if re.search(words, names)), None)
