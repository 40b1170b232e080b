"""Why a model could not be made ready."""

from minimal_agent import ConfigError, MinimalAgentError


class HubRefusedError(ConfigError):
    """The hub answered, and does not give this model to this user."""


class HubUnreachableError(MinimalAgentError):
    """The hub did not answer, or failed. Trying later may help."""


class CacheError(MinimalAgentError):
    """The model cache cannot be written."""


class ModelLoadError(MinimalAgentError):
    """A model's file is there, but cannot be run."""
