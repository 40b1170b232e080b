"""What each hook must return, checked at start so that a mistake names its plugin."""

from inspect import isdatadescriptor

from ..errors import PluginError
from ..llm.provider import Provider
from ..session.state import State
from ..tools.base import BaseTool, ToolSource
from .loading import Registration
from .service import Service

_BASES: dict[str, tuple[tuple[type, ...], str]] = {
    "register_tools": ((BaseTool, ToolSource), "a tool. Decorate a function with @tool"),
    "register_providers": ((Provider,), "a Provider"),
    "register_state": ((State,), "a State class"),
}
_ALL_OF = {
    "register_context_sources": ("name", "gather"),
    "register_projections": ("name", "project"),
    "register_budget_gates": ("reserve",),
    "register_consumers": ("events", "consume"),
    "register_state": ("name",),
    "register_background": ("running",),
    "register_providers": ("backends",),
}
_ONE_OF = {
    "register_tool_guards": ("hides", "check", "reshape"),
    "register_turn_steps": (
        "before_run",
        "instead_of_turns",
        "before_call",
        "after_call",
        "before_side_effect",
        "hosted",
        "signalled",
        "keep_result",
        "keep_part",
        "on_overflow",
        "on_rejected",
        "at_limit",
        "after_run",
        "after_lost_ending",
    ),
}


def check_registration(registration: Registration) -> None:
    item, hook = registration.item, registration.hook
    if isinstance(item, Service) and hook == "register_services":
        item = item.implementation
    kind = item if isinstance(item, type) else type(item)
    bases, expected = _BASES.get(hook, ((object,), ""))
    required = ("name", "input_schema") if issubclass(kind, BaseTool) else _ALL_OF.get(hook, ())
    if not issubclass(kind, bases):
        problem = f"is not {expected}"
    elif item is kind and (abstract := getattr(item, "__abstractmethods__", ())):
        problem = f"does not implement {', '.join(sorted(abstract))}"
    elif missing := [name for name in required if not hasattr(item, name)]:
        problem = f"has no {' or '.join(missing)}"
    elif hook in _ONE_OF and not any(hasattr(item, name) for name in _ONE_OF[hook]):
        problem = f"has none of {', '.join(_ONE_OF[hook])}"
    elif hook == "register_consumers" and not _lists_classes(item.events):
        problem = "needs a tuple of classes as its events, such as (RunEnded,)"
    elif hook == "register_services" and kind.__module__ == "builtins":
        problem = "is not a Service or a class"
    else:
        return
    name = getattr(item, "__name__", None) or repr(item)[:60]
    raise PluginError(registration.plugin, f"returned {name} from {hook}(), which {problem}.")


def _lists_classes(events: object) -> bool:
    if isinstance(events, list | tuple | set | frozenset):
        return all(isinstance(each, type) for each in events)
    return isdatadescriptor(events)  # a property or a slot, known only once it is built
