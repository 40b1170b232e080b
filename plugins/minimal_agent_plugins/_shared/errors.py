"""An exception as text for a person or a client."""

from minimal_agent.errors import MinimalAgentError, describe_error


def error_text(error: BaseException) -> str:
    """One of our errors as it is worded. Any other with its type, and without credentials."""
    return str(error) if isinstance(error, MinimalAgentError) else describe_error(error)
