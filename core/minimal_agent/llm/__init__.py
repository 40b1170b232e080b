"""Messages, the `LLM` facade, and what a provider or a budget gate implements."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .accumulate import StreamAccumulator, accumulate_tool_calls
    from .ceiling import over_ceiling
    from .choosing import with_environment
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
    from .facts import Facts, ModelFacts
    from .finish import why_unfinished
    from .gates import BudgetGate, CallOutcome, LimitReached, PlannedCall
    from .gating import gated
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
    from .model_settings import LLMSettings, ModelSettings
    from .models import Models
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
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".accumulate": "StreamAccumulator accumulate_tool_calls",
            ".ceiling": "over_ceiling",
            ".errors": "AuthenticationError BadRequestError ContextOverflowError "
            "IncompleteReplyError LLMError OutputValidationError QuotaError "
            "RateLimitError ReplyTimeoutError ServerError UnreachableError",
            ".facade": "LLM",
            ".facts": "Facts ModelFacts",
            ".finish": "why_unfinished",
            ".gates": "BudgetGate CallOutcome LimitReached PlannedCall",
            ".gating": "gated",
            ".messages": "AudioPart ContentPart FileData FilePart ImagePart ImageUrl InputAudio "
            "Message Role TextPart ToolCall",
            ".model_settings": "LLMSettings ModelSettings",
            ".models": "Models",
            ".provider": "Backend Connection Effort Encoder Endpoint LLMTool ModelProfile "
            "ModelRequest Provider ReasoningConfig",
            ".replies": "GenerateResponse StreamChunk StructuredResponse ToolCallDelta Usage add_usage",
            ".choosing": "with_environment",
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
    "Facts",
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
    "ModelFacts",
    "ModelProfile",
    "ModelRequest",
    "ModelSettings",
    "Models",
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
    "gated",
    "over_ceiling",
    "why_unfinished",
    "with_environment",
]
