"""Messages, the `LLM` facade, and what a provider or a budget gate implements."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .accumulate import StreamAccumulator, accumulate_tool_calls
    from .errors import (
        AuthenticationError,
        BadRequestError,
        ContextOverflowError,
        IncompleteReplyError,
        LLMError,
        OutputValidationError,
        QuotaError,
        RateLimitError,
        ReplyTimeoutError,
        ServerError,
        UnreachableError,
    )
    from .facade import LLM
    from .gates import BudgetGate, CallOutcome, LimitReached, PlannedCall
    from .messages import (
        AudioPart,
        ContentPart,
        FileData,
        FilePart,
        ImagePart,
        ImageUrl,
        InputAudio,
        Message,
        Role,
        TextPart,
        ToolCall,
    )
    from .provider import (
        Backend,
        Connection,
        Effort,
        Encoder,
        Endpoint,
        LLMTool,
        ModelProfile,
        ModelRequest,
        Provider,
        ReasoningConfig,
    )
    from .replies import GenerateResponse, StreamChunk, StructuredResponse, ToolCallDelta, Usage, add_usage
    from .settings import LLMSettings, ModelSettings, with_environment
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".accumulate": "StreamAccumulator accumulate_tool_calls",
            ".errors": "AuthenticationError BadRequestError ContextOverflowError "
            "IncompleteReplyError LLMError OutputValidationError QuotaError "
            "RateLimitError ReplyTimeoutError ServerError UnreachableError",
            ".facade": "LLM",
            ".gates": "BudgetGate CallOutcome LimitReached PlannedCall",
            ".messages": "AudioPart ContentPart FileData FilePart ImagePart ImageUrl InputAudio "
            "Message Role TextPart ToolCall",
            ".provider": "Backend Connection Effort Encoder Endpoint LLMTool ModelProfile "
            "ModelRequest Provider ReasoningConfig",
            ".replies": "GenerateResponse StreamChunk StructuredResponse ToolCallDelta Usage add_usage",
            ".settings": "LLMSettings ModelSettings with_environment",
        },
    )

__all__ = [
    "LLM",
    "AudioPart",
    "AuthenticationError",
    "Backend",
    "BadRequestError",
    "BudgetGate",
    "CallOutcome",
    "Connection",
    "ContentPart",
    "ContextOverflowError",
    "Effort",
    "Encoder",
    "Endpoint",
    "FileData",
    "FilePart",
    "GenerateResponse",
    "ImagePart",
    "ImageUrl",
    "IncompleteReplyError",
    "InputAudio",
    "LLMError",
    "LLMSettings",
    "LLMTool",
    "LimitReached",
    "Message",
    "ModelProfile",
    "ModelRequest",
    "ModelSettings",
    "OutputValidationError",
    "PlannedCall",
    "Provider",
    "QuotaError",
    "RateLimitError",
    "ReasoningConfig",
    "ReplyTimeoutError",
    "Role",
    "ServerError",
    "StreamAccumulator",
    "StreamChunk",
    "StructuredResponse",
    "TextPart",
    "ToolCall",
    "ToolCallDelta",
    "UnreachableError",
    "Usage",
    "accumulate_tool_calls",
    "add_usage",
    "with_environment",
]
