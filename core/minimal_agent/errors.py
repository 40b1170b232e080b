"""Errors whose message is meant for a person: what happened, and what to do next."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from ._values.credentials import scrub_credentials as scrub_credentials

if TYPE_CHECKING:
    from ._values.replies import Usage


class MinimalAgentError(Exception):
    """The base of every error that the CLI shows without a traceback. Its text holds no credentials."""

    session_id: str | None = None
    """The session of the run that raised it, if `ask` had one."""
    usage: "Usage | None" = None
    """What that run had used."""

    def __str__(self) -> str:
        return scrub_credentials(super().__str__())


class ConfigError(MinimalAgentError, ValueError):
    """A setting, flag or installation is wrong."""


class InvalidInputError(ConfigError):
    """A prompt, a message's id or an answer is wrong: in a service, the client's mistake."""


class MissingExtraError(ConfigError, ImportError):
    """A feature needs packages that are not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the {extra!r} extra. In the minimal-agent checkout, run: pip "
            f'install ".[{extra}]"'
        )


class PluginError(ConfigError):
    """A plugin cannot be loaded or wired."""

    def __init__(self, plugin: str, cause: str) -> None:
        super().__init__(f"Plugin {plugin!r} {cause}")
        self.plugin = plugin
        self.cause = cause


class SessionBusyError(MinimalAgentError):
    """Another run, in this process or another, holds the session."""

    def __init__(self, session_id: str | None) -> None:
        name = f"Session {session_id}" if session_id else "This conversation"
        super().__init__(f"{name} is in use by another run. Wait for it to end, or start a new session.")


class SessionNotFoundError(MinimalAgentError, FileNotFoundError):
    """No stored session has this id."""


class InvalidSessionIdError(SessionNotFoundError, ValueError):
    """The text cannot be a session's id, so nothing was looked up."""


class SessionFormatError(MinimalAgentError):
    """A stored session cannot be read by this version. It was left as it is."""


class SessionConfigMismatchError(MinimalAgentError):
    """A session was made by an agent with another model, backend, workspace, context class or prompt."""


class SessionHaltedError(MinimalAgentError):
    """The session's log cannot be written, so it stopped instead of going on unrecorded."""


class QuestionNotOpenError(MinimalAgentError):
    """The session does not wait for an answer to this question."""


class SessionWaitingError(MinimalAgentError):
    """A new message was refused, because the session waits for an answer. Nothing was changed."""

    questions: Sequence[Any] = ()
    """The `Question`s that it waits for."""


class RunNotCompletedError(MinimalAgentError):
    """`result.output` was read, but the run waits or stopped short. `result.status` says which."""


class StoredOutputError(MinimalAgentError):
    """A call that was sent again has a stored result, which fails its `output` type or a validator."""


class UnavailableError(MinimalAgentError, OSError):
    """A server that keeps or runs sessions cannot be reached. Trying again later may work."""


def describe_error(error: BaseException) -> str:
    """An exception's type and message, without credentials, for a model or a client to read."""
    return scrub_credentials(f"{type(error).__name__}: {error}")


def log_error(message: str, error: BaseException) -> None:
    """Log a warning with the traceback. It is passed as text, since `exc_info` would keep the credentials."""
    import logging
    import traceback

    trace = scrub_credentials("".join(traceback.format_exception(error)))
    logging.getLogger("minimal_agent").warning("%s\n%s", message, trace.rstrip())


def suggestion(word: str, known: Iterable[str]) -> str:
    """The sentence to add to an error about an unknown name."""
    names = sorted(known)
    if close := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {close[0]!r}?"
    if len(names) > 100:
        return f"None of the {len(names):,} known names is like it."
    return f"Known: {', '.join(names)}." if names else "There are none."
