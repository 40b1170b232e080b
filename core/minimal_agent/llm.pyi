from minimal_agent._model.chooser import ModelChooser as ModelChooser, Resolved as Resolved
from minimal_agent._model.facts import Facts as Facts, ModelFacts as ModelFacts
from minimal_agent._model.gates import (
    BudgetGate as BudgetGate,
    CallOutcome as CallOutcome,
    LimitReached as LimitReached,
    PlannedCall as PlannedCall,
)
from minimal_agent._model.host import in_a_run as in_a_run
from minimal_agent._model.llm import LLM as LLM
from minimal_agent._model.models import Models as Models
from minimal_agent._model.stand_in import standing_in as standing_in
from minimal_agent._values.accumulate import StreamAccumulator as StreamAccumulator
from minimal_agent._values.finish import GO_ON as GO_ON, why_unfinished as why_unfinished
from minimal_agent._values.messages import (
    AudioPart as AudioPart,
    Citation as Citation,
    ContentPart as ContentPart,
    FileData as FileData,
    FilePart as FilePart,
    ImagePart as ImagePart,
    ImageUrl as ImageUrl,
    InputAudio as InputAudio,
    Message as Message,
    ProviderToolUse as ProviderToolUse,
    Role as Role,
    TextPart as TextPart,
    ToolCall as ToolCall,
)
from minimal_agent._values.model_errors import (
    AuthenticationError as AuthenticationError,
    BadRequestError as BadRequestError,
    ContextOverflowError as ContextOverflowError,
    CredentialError as CredentialError,
    IncompleteReplyError as IncompleteReplyError,
    LLMError as LLMError,
    OutputValidationError as OutputValidationError,
    QuotaError as QuotaError,
    RateLimitError as RateLimitError,
    ReplyTimeoutError as ReplyTimeoutError,
    ServerError as ServerError,
    UnreachableError as UnreachableError,
)
from minimal_agent._values.output import OutputRequest as OutputRequest, OutputType as OutputType
from minimal_agent._values.provider import (
    Connection as Connection,
    Effort as Effort,
    Encoder as Encoder,
    Endpoint as Endpoint,
    LLMTool as LLMTool,
    ModelProfile as ModelProfile,
    ModelRequest as ModelRequest,
    Provider as Provider,
    ReasoningConfig as ReasoningConfig,
    SchemaSupport as SchemaSupport,
)
from minimal_agent._values.provider_tools import ProviderTool as ProviderTool
from minimal_agent._values.replies import (
    GenerateResponse as GenerateResponse,
    StreamChunk as StreamChunk,
    StructuredResponse as StructuredResponse,
    ToolCallDelta as ToolCallDelta,
    Usage as Usage,
    add_usage as add_usage,
)
from minimal_agent._values.structured import describe as describe, without_fence as without_fence
from minimal_agent._values.unknown_keys import dropped_key as dropped_key
from minimal_agent_plugins.budget.gating import gated as gated
from minimal_agent_plugins.models.api import accumulate_tool_calls as accumulate_tool_calls
from minimal_agent_plugins.models.backend import Backend as Backend
from minimal_agent_plugins.models.chat_completions.compatible import CompatibleProvider as CompatibleProvider
from minimal_agent_plugins.models.chat_completions.pieces import PieceCache as PieceCache
