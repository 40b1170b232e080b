"""Every hook that a plugin can implement. Hooks only register: each returns a list.

Where a hook takes classes, the container builds them from their constructor's annotations: once
per session, or once per process if the class says `lifetime = "process"`. An instance is used as
it is, by every session. Order is the order of selection, then of the list, unless a hook says
`tryfirst` or `trylast`. The return types are in `minimal_agent.plugins`.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Never, Protocol

from .._plugins.markers import hookimpl as hookimpl, hookspec

if TYPE_CHECKING:
    import click

    from .._engine.context.sources import ContextSource
    from .._engine.loop.middleware import Middleware
    from .._engine.loop.steps import TurnStep
    from .._engine.session.bus import Consumer
    from .._engine.tools.base import AnyTool, ToolSource
    from .._engine.tools.guards import ToolGuard
    from .._model.gates import BudgetGate
    from .._plugins.service import Service
    from .._storage.state import State
    from .._values.projections import Projection
    from .._values.provider import Provider
    from .forgetting import ForgetRequest


class Background(Protocol):
    """Work that goes on for as long as a host serves sessions."""

    def running(self, host: Never) -> AbstractAsyncContextManager[object]:
        """Do the work while this is open. Annotate `host` with the type of the plugin that hosts."""


class ChatCommand(Protocol):
    """A `SlashCommand` or a `SlashSource`."""

    @property
    def slash(self) -> object: ...


Tools = Sequence["AnyTool | ToolSource | type[AnyTool | ToolSource]"]
ContextSources = Sequence["ContextSource | type[ContextSource]"]
Projections = Sequence["Projection | type[Projection]"]
BudgetGates = Sequence["BudgetGate | type[BudgetGate]"]
Consumers = Sequence["Consumer | type[Consumer]"]
ToolGuards = Sequence["ToolGuard | type[ToolGuard]"]
TurnSteps = Sequence["TurnStep | type[TurnStep]"]
Middlewares = Sequence["Middleware | type[Middleware]"]
States = Sequence["type[State]"]
Providers = Sequence["Provider | type[Provider]"]
Services = Sequence["Service | type"]
Backgrounds = Sequence[Background | type[Background]]
Commands = Sequence["click.Command | ChatCommand"]
Forgetters = Sequence[Callable[["ForgetRequest"], Awaitable[Mapping[str, int]]]]
Resources = Sequence[Path]
HookSpecs = Sequence[object]


@hookspec
def register_tools() -> Tools | None:
    """`@tool` functions, `BaseTool` classes or instances, or a `ToolSource` for tools that change.

    Tools are stateless, so a class that needs nothing of a session is built once per process.
    A third party's tool whose name is also another's gets its plugin's name as a prefix.
    The first `Advertiser` picks
    which tools the model is shown, in sub-agents too.
    """


@hookspec
def register_context_sources() -> ContextSources | None:
    """`ContextSource`s: objects with a `name` and `async gather(session)`, which returns text or None.

    `placement` says when it is gathered. `include` says which agents get it: "always" (the
    default), "unless_listed" (those with no `context_sources` of their own) or "default_prompt"
    (those with no prompt of their own either). One that raises is recorded and left out.
    """


@hookspec
def register_projections() -> Projections | None:
    """`Projection`s: objects with a `name` and `async project(messages)`, for what the model will see.

    They run after the `Context` has assembled the request, and their result is repaired. The
    `projections` setting picks and orders them; without it, all run but those that say
    `automatic = False`. The system message is held back unless one says `sees_system = True`.
    One that says `sees_tools = True` also gets the offered schemas, as `tools=`.
    One that says `protective = True` always runs, last, and on `llm.generate()` inside a run too.
    One that raises fails the call. Two with one name are an error that names both plugins.
    """


@hookspec
def register_budget_gates() -> BudgetGates | None:
    """`BudgetGate`s. Each attempt at a model call is reserved by all of them, then settled.

    `reserve` refuses by raising `LimitReached`; any other exception refuses too. A session's
    gates also govern its sub-agents, and `llm.generate()` inside its tools. A sub-agent with
    settings of its own adds its own instance of each, unless the gate says `once_per_call = True`.
    """


@hookspec
def register_consumers() -> Consumers | None:
    """`Consumer`s: objects with `events`, a tuple of event classes, and `async consume(event)`.

    Consumers only observe. Each has its own bounded queue, so a slow or failing one never stalls
    or fails a run. A session's consumers also receive its sub-agents' events.
    """


@hookspec
def register_tool_guards() -> ToolGuards | None:
    """`ToolGuard`s, which hide a tool, rule on a call or reshape its result.

    Deny beats ask beats allow, and a guard that raises denies. A session's guards also govern
    its sub-agents. One that overrides nothing, or nearly names a method, is an error at load.
    """


@hookspec
def register_turn_steps() -> TurnSteps | None:
    """`TurnStep`s: work that the loop awaits at fixed points of a run. One that raises fails the run.

    One that says `protective = True` is kept as a guard is: an untrusted file cannot switch it off,
    and its plugin is never skipped.
    """


@hookspec
def register_middleware() -> Middlewares | None:
    """`Middleware` around model calls and tool calls. The first is the outermost.

    It lies outside the gates, the guards and the audit, so whatever it sends is capped and recorded.
    One that says `protective = True` is kept as a guard is.
    """


@hookspec
def register_state() -> States | None:
    """`State` classes, each folded from its own journal records.

    The records of a plugin that is absent are kept, and count again when it returns.
    """


@hookspec
def register_providers() -> Providers | None:
    """`Provider`s, each serving the backends that it names. One outside `base` wins over one in it."""


@hookspec
def register_services() -> Services | None:
    """`Service(protocol, implementation)` pairs, or classes that stand for themselves.

    A component receives a service by naming the protocol in an annotation. With `when`, a function
    of the `Config`, a service is offered only once it is configured, and then replaces one without.
    A service from outside the `base` set replaces one from within it. Any other two for one protocol
    are an error.
    List a settings model here if no component takes it, as when only a command reads it.
    """


@hookspec
def register_background() -> Backgrounds | None:
    """Process components whose `running(host)` is an async context manager.

    It is open for as long as `serve` or `chat` runs: the place for schedules and watchers.
    """


@hookspec
def register_commands() -> Commands | None:
    """click commands for `minimal-agent`, and `SlashCommand`s for the chats.

    Keep their module cheap: `--help` imports it.
    """


@hookspec
def register_resources() -> Resources | None:
    """Folders that hold any of `skills/`, `commands/`, `pipelines/`, `views/` and `agents.toml`.

    They are the weakest layer: what the user or the workspace has under the same name wins.
    """


@hookspec
def register_forgetters() -> Forgetters | None:
    """Async functions that take a `ForgetRequest`, and remove what the plugin keeps of its owner.

    Each returns how many it removed of each thing, such as `{"notes": 3}`, and must be safe to run again.
    `Agent.forget` calls those of every installed plugin, selected or not, before it deletes the sessions.
    """


@hookspec
def register_hookspecs() -> HookSpecs | None:
    """Modules or classes with `@hookspec` functions of this plugin's own, for others to implement.

    The plugin reads the results with `Runtime.components(hook_name)`, which builds the classes among
    them from their annotations, or as they are with `PluginSet.collect(hook_name)`.
    """
