"""The keyword arguments of a run: declared for type checkers, and checked before anything is paid for."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cache
from typing import Any, Concatenate, Generic, TypedDict
from uuid import UUID

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypeVar

from .._engine.context.context import Context
from .._engine.loop.options import RunOptions
from .._engine.tools.base import PermissionCallback
from .._model.options import ModelOptions
from .._plugins.service import check_service_keys
from .._storage.owners import Owner
from .._values.messages import ContentPart
from .._values.provider import Effort
from .._values.provider_tools import as_option
from .._values.replies import Usage
from ..errors import ConfigError, suggestion
from .history import Messages
from .session import Session

T = TypeVar("T", default=Any)
Task = str | Sequence[ContentPart] | None
Validator = Callable[[T], object] | Callable[Concatenate[T, ...], object]


class RunArguments(TypedDict, total=False):
    """What `run`, `attach`, `ask` and `answer` all take."""

    services: Mapping[Any, object] | None
    """Objects by type, over the agent's, for this run and its sub-agents."""
    options: ModelOptions | None
    """Over the agent's, key by key."""
    max_turns: int | None
    stream: bool
    on_usage: Callable[[Usage], object] | None
    permission_callback: PermissionCallback | None
    reasoning: bool
    effort: Effort | None


class AnswerArguments(RunArguments, Generic[T], total=False):
    """What `answer` takes, and `ask` too."""

    owner: Owner | None
    """Whose session it is. None is the shared space."""
    adopt: bool
    """A session that is given by its id takes this agent's model, workspace and context class.

    With `id`, it takes the message over from the agent that was first sent it.
    """
    validate: Validator[T] | Sequence[Callable[..., object]] | None
    """Gets the output, and services by their types. It raises `Retry` to have the model try again."""
    output_retries: int
    """How often the model may try again after an answer that is refused. 2 unless given."""
    defer: bool
    """Return at a question, with the status "waiting"."""
    timeout: float | None
    """Seconds for the whole run, after which it is cancelled and raises `TimeoutError`."""


class AskArguments(AnswerArguments[T], total=False):
    """What `ask`, `ask_sync` and `stream` take."""

    session: Session | Context | str | None
    """The conversation to go on with. Without it, a new session is made."""
    history: Messages | None
    """What a new session starts from: an earlier `result.messages`, or their JSON."""
    id: str | int | UUID | None
    """Your name for this message. Sent again, it runs nothing twice, and gives the first one's result."""
    withdraw: bool
    """Drop the questions that the session waits for. Without it, that raises `SessionWaitingError`."""
    work: Callable[[], Awaitable[str | None]] | None
    """For plugins: done in place of the model's turns, as a run on the record."""
    detached: bool
    """For plugins: a sub-agent in the background, which the end of its parent's turn does not stop."""


_OF_THE_CALL = ("session", "history", "id", "owner", "adopt", "timeout")


def run_options(arguments: Mapping[str, Any], allowed: Any, **fields: Any) -> RunOptions:
    """Check keyword arguments against their TypedDict, `allowed`. `fields` are set as they are."""
    for name in arguments.keys() - allowed.__optional_keys__:
        if name in ModelOptions.__optional_keys__:
            raise TypeError(f"{name} is an option of the model. Pass options={{{name!r}: ...}}.")
        known = suggestion(name, {*allowed.__optional_keys__, *fields})
        raise TypeError(f"Unexpected keyword argument {name!r}. {known}")
    given = {name: value for name, value in arguments.items() if name not in _OF_THE_CALL}
    if given.get("max_turns") is not None:
        check_turns(given["max_turns"])
    timeout = arguments.get("timeout")
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise ConfigError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    given["options"] = checked_options(given.get("options"))
    given["services"] = checked_services(given.get("services"))
    return RunOptions(**given, **fields)


def check_turns(max_turns: object) -> None:
    if not isinstance(max_turns, int) or max_turns < 1:
        raise ConfigError(f"max_turns must be at least 1, not {max_turns!r}.")


def checked_options(options: ModelOptions | None) -> dict[str, Any] | None:
    """A copy in plain JSON values, as the record will have it."""
    if not options:
        return None
    if not isinstance(options, Mapping):
        raise ConfigError(f"options is a dict, such as {{'temperature': 0}}, not {options!r}.")
    checked = {}
    for name, value in options.items():
        if name not in ModelOptions.__optional_keys__:
            known = suggestion(name, ModelOptions.__optional_keys__)
            raise ConfigError(f"Unknown option {name!r}. {known} A provider's own goes in 'extra'.")
        if name == "provider_tools":
            checked[name] = as_option(options.get("provider_tools") or ()) or None
            continue
        try:
            adapter = _adapter(name)
            checked[name] = adapter.dump_python(adapter.validate_python(value), mode="json")
        except ValueError as error:
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise ConfigError(f"The option {name!r} cannot be {value!r}: {cause}.") from None
    return checked


@cache
def _adapter(option: str) -> TypeAdapter[Any]:
    return TypeAdapter(ModelOptions.__annotations__[option])


def checked_services(services: Mapping[Any, object] | None) -> dict[Any, object] | None:
    """A copy, so that a caller can use its mapping again while the run lasts."""
    if services is None:
        return None
    if not isinstance(services, Mapping):
        kind = type(services).__name__
        raise ConfigError(f"services maps types to objects, as in services={{Database: db}}. Got a {kind}.")
    check_service_keys(services)
    return dict(services)
