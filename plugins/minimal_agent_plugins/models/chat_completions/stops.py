"""What servers' reasons for ending a reply mean, in any of the three formats."""

from minimal_agent.llm import StreamChunk

from .backends import Target
from .failures import broken

FAILED = "error"

# In lower case. A reason that is not here reaches the kernel as it is, and ends the run as truncated.
_REASONS = {
    "stop": (
        "stop",
        "end_turn",  # Anthropic, and gateways to it
        "stop_sequence",
        "eos",  # Together
        "eos_token",  # Hugging Face's TGI
        "complete",  # Cohere
        "completed",
    ),
    "tool_calls": ("tool_calls", "tool_call", "tool_use", "function_call"),
    "pause_turn": ("pause_turn",),
    "length": (
        "length",
        "max_tokens",
        "max_output_tokens",
        "model_context_window_exceeded",
        "model_length",  # Mistral
    ),
    "content_filter": (
        "content_filter",
        "refusal",  # Anthropic
        "content_filtered",  # Bedrock
        "guardrail_intervened",
        "sensitive",  # Z.ai
        "error_toxic",  # Cohere
        "safety",  # Gemini
        "recitation",
        "blocklist",
        "prohibited_content",
        "spii",
    ),
    # The reply is to be thrown away, and another attempt may do better.
    FAILED: (
        "error",
        "schema_enforcement_failed",  # Anthropic
        "insufficient_system_resource",  # DeepSeek
        "network_error",  # Z.ai
        "abort",  # vLLM
        "malformed_model_output",  # Bedrock
        "malformed_tool_use",
        "malformed_function_call",  # Gemini
        "malformed_response",
        "unexpected_tool_call",
        "function_call_filter",
    ),
}
_MEANINGS = {reason: meaning for meaning, reasons in _REASONS.items() for reason in reasons}


def meaning_of(reason: str) -> str:
    # Gemini adds a detail: "content_filter: SPII".
    return _MEANINGS.get(reason) or _MEANINGS.get(reason.partition(":")[0].lower(), reason)


class Ending:
    """How one reply ended."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._reason = "stop"

    def translate(self, chunk: StreamChunk) -> StreamChunk:
        """The chunk, with its finish reason in the kernel's words."""
        if not chunk.finish_reason:
            return chunk
        # A "stop" on a later chunk, such as the one with the usage, does not undo a cut.
        if meaning_of(self._reason) in ("stop", "tool_calls"):
            self._reason = chunk.finish_reason
        meaning = meaning_of(self._reason)
        if meaning == chunk.finish_reason:
            return chunk
        return chunk.model_copy(update={"finish_reason": meaning})

    def check(self) -> None:
        """Raise if the reply failed. Call it after the last chunk, so that the usage is billed."""
        if meaning_of(self._reason) == FAILED:
            raise broken(self._target, f"failed with the reason {self._reason!r:.80}")
