"""What a deferred turn began with, so that whichever process goes on with it drops nothing."""

import re
from collections.abc import Sequence
from typing import Any

from attrs import evolve

from ...errors import ConfigError
from ..session.scope import Scope
from .options import RunOptions
from .recovery import has_no_new_message

_STORED = ("options", "max_turns", "reasoning", "effort", "output_retries")
_CALLBACKS = ("validate", "permission_callback", "on_usage")


def terms_of(options: RunOptions) -> dict[str, Any]:
    """For the turn's record. Of what cannot be stored, it has the names."""
    default = RunOptions()
    stored = {name: getattr(options, name) for name in _STORED}
    return {
        "options": {name: value for name, value in stored.items() if value != getattr(default, name)},
        "deferred": _borrowed(options),
    }


def is_deferred(scope: Scope) -> bool:
    return scope.questions.turn_is_deferred


def is_going_on(scope: Scope, options: RunOptions) -> bool:
    """Whether a run with no message belongs to the unfinished turn, and does not start one of its own."""
    if scope.parent or scope.tape or scope.inbox.turn_id is None:
        return False
    return (options.defer or is_deferred(scope)) and has_no_new_message(scope.log)


def going_on_with(scope: Scope, given: RunOptions) -> RunOptions:
    """The turn's own options, under those that are given now. Raises if something must be passed again."""
    about, default = scope.inbox.about, RunOptions()
    borrowed = _borrowed(given)
    if missing := [each for each in about.get("deferred", ()) if each not in borrowed]:
        raise not_passed_again(scope, missing, "agent.answer(...)")
    stored = about.get("options", {})
    kept = {name: value for name, value in stored.items() if getattr(given, name) == getattr(default, name)}
    if given.options and "options" in stored:
        kept["options"] = {**stored["options"], **given.options}
    defer = given.defer or (is_deferred(scope) and not scope.questions.attached)
    return evolve(given, **kept, defer=defer)


def not_passed_again(scope: Scope, missing: Sequence[str], example: str) -> ConfigError:
    return ConfigError(
        f"The turn in session {scope.session_id} began with {', '.join(missing)}, which cannot be "
        f"stored. To go on with it, pass the same again, as in {example}."
    )


def _borrowed(options: RunOptions) -> list[str]:
    """As the caller would write them."""
    found = [f"output={type_name(options.output)}"] if options.output is not None else []
    found += [f"services={{{type_name(kind)}: ...}}" for kind in options.services or ()]
    return found + [f"{name}=..." for name in _CALLBACKS if getattr(options, name)]


def type_name(kind: Any) -> str:
    """The same in every process, and whether its module is a script or is imported."""
    text = kind.__name__ if isinstance(kind, type) else repr(kind)
    return re.sub(r"[\w<>]+\.(?=[A-Za-z_<])| at 0x\w+", "", text)
