"""A function as a tool."""

import inspect
from collections.abc import Awaitable, Callable, Container
from copy import copy
from functools import cache, lru_cache, partial, update_wrapper
from types import MethodType
from typing import Any, Self, overload

from pydantic import BaseModel

from minimal_agent import BaseTool, ConfigError, Inject, ToolContext
from minimal_agent.llm import LLMTool
from minimal_agent.plugins import Need, kinds_of
from minimal_agent.tools import ValidationErr

from .check import Check
from .docstring import split_docstring
from .parameters import Argument, input_model, is_model, is_service
from .running import run_function
from .signature import annotation_of, is_unbound_method, layers, open_parameters, visible_names

NeedsPermission = bool | Callable[..., bool | Awaitable[bool]]


class FunctionTool(BaseTool[BaseModel, Any]):
    """What `@tool` makes. It can still be called as the function."""

    def __init__(
        self,
        function: Any,
        name: str | None,
        description: str | None,
        asks: NeedsPermission,
        validate: Callable[..., Any] | None,
        describe: Callable[..., Any] | None = None,
    ) -> None:
        if isinstance(function, staticmethod):
            function = function.__func__
        # A bare partial has the name and docstring of what it calls, and an object those of its class.
        named = next(
            each for each in layers(function) if hasattr(each, "__name__") or not isinstance(each, partial)
        )
        update_wrapper(self, named if hasattr(named, "__name__") else type(named), updated=())
        self.function = self.__wrapped__ = function
        self.name = name or vars(self)["__name__"]
        self.is_unbound = is_unbound_method(function)
        """Whether it is a method that was not yet taken from an instance."""
        self.arguments: tuple[Argument, ...] = ()
        self.service_needs: list[Need] = []
        self._contexts: list[str] = []
        self.asks_permission = bool(asks)
        """Whether it may ask."""
        doc = inspect.getdoc(named) or inspect.getdoc(list(layers(function))[-1]) or ""
        summary, parameter_docs = split_docstring(doc)
        self._read_parameters(parameter_docs)
        self._names = [each.name for each in open_parameters(function)]
        """Of its parameters. A method's begin with `self`."""
        self._condition = self._check("needs_permission", asks) if callable(asks) else None
        self._describer = None if describe is None else self._check("permission_description", describe)
        self._validator: Check | None = None
        if validate is not None:
            self._validator = self._check("validate", validate)
        elif inner := _inner_tools(function):
            self._inherit_validator(inner[0]._validator)
        self._model_of = cache(partial(input_model, self.name, description or summary))
        self.input_schema = self._model_of(self.arguments)

    def _check(self, keyword: str, function: Callable[..., Any]) -> Check:
        if not callable(function):
            raise ConfigError(f"@tool {self.name}: {keyword} must be a function, not {function!r}.")
        check = Check(function, f"@tool {self.name}: {keyword}", self._names)
        self.service_needs += check.needs
        return check

    def _inherit_validator(self, validator: Check | None) -> None:
        if validator is None:
            return
        if hidden := [name for name in validator.taken if name not in self._names]:
            raise ConfigError(
                f"@tool {self.name}: the tool within it validates {hidden[0]!r}, which this one does not "
                "take. Give it a validate= of its own."
            )
        self._validator = validator
        self.service_needs += validator.needs

    def _read_parameters(self, docs: dict[str, str]) -> None:
        # These two are often imported only for the type checker.
        names = {"ToolContext": ToolContext, "Inject": Inject} | visible_names(self.function)
        parameters = open_parameters(self.function)
        for parameter in parameters[1:] if self.is_unbound else parameters:
            name = parameter.name
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise ConfigError(
                    f"@tool {self.name}: the parameter {name!r} must be one that can be passed by name."
                )
            try:
                hint = annotation_of(parameter, names)
            except NameError as error:
                raise ConfigError(
                    f"@tool {self.name}: the annotation of {name!r} does not resolve: {error}. "
                    "Define or import it before the tool, outside `if TYPE_CHECKING`."
                ) from None
            default = ... if parameter.default is parameter.empty else parameter.default
            argument = Argument(name, hint, default, parameter.kind is parameter.KEYWORD_ONLY, docs.get(name))
            if ToolContext in kinds_of(hint):
                self._contexts.append(name)
            elif is_service(argument):
                self.service_needs.append(argument.need(kinds_of(hint)[0]))
            else:
                self.arguments += (argument,)

    def for_services(self, given: Container[object], provided: Container[object]) -> Self:
        """A copy that has the services filled in and not offered. Other agents may share this one."""
        if self.is_unbound:
            raise ConfigError(f"The tool {self.name} is a method. Take it from an instance of its class.")
        needs = [each.need(kind) for each in self.arguments if (kind := each.service(given, provided))]
        if not needs:
            return self
        injected = {need.parameter for need in needs}
        made = copy(self)
        vars(made).pop("_llm_tool", None)
        made.service_needs = [*self.service_needs, *needs]
        made.unmarked_needs = [*self.unmarked_needs, *needs]
        made.arguments = tuple(each for each in self.arguments if each.name not in injected)
        made.input_schema = self._model_of(made.arguments)
        return made

    def settings_needs(self) -> list[Need]:
        """The keyword-only models that come from the function's own package."""
        package = self.__module__.partition(".")[0]
        needs = [each.need(kinds_of(each.hint)[0]) for each in self.arguments if each.keyword_only]
        models = [need for need in needs if is_model(need.kind)]
        return [need for need in models if need.kind.__module__.partition(".")[0] == package]

    def as_llm_tool(self) -> LLMTool:
        """The schema, without the parameters that are services."""
        return _schema(self.input_schema, self.name)

    async def invoke(self, args: BaseModel, ctx: ToolContext) -> Any:
        """Call the function with the model's arguments and its services."""
        return await run_function(self.function, (), await self._values(args, ctx), ctx, self.is_read_only)

    async def _values(self, args: BaseModel, ctx: ToolContext) -> dict[str, Any]:
        values = {each.name: getattr(args, each.field) for each in self.arguments}
        for name in self._contexts:
            values[name] = ctx
        if self.service_needs:
            own = [need for need in self.service_needs if need.parameter in self._names]
            values |= await ctx.provide(own, self)
        return values

    async def _run_check(self, check: Check, args: BaseModel, ctx: ToolContext) -> Any:
        parameters = open_parameters(self.function)
        values = {each.name: each.default for each in parameters if each.default is not each.empty}
        if len(parameters) < len(self._names):
            values[self._names[0]] = self.function.__self__
        return await check.run(values | await self._values(args, ctx), ctx, self)

    async def validate(self, args: BaseModel, ctx: ToolContext) -> ValidationErr | None:
        """As given to `@tool`."""
        if self._validator is None:
            return None
        verdict = await self._run_check(self._validator, args, ctx)
        if verdict is None or verdict is True:
            return None
        if isinstance(verdict, ValidationErr):
            return verdict
        # One that returns its objection, and does not raise it, must not let the call through.
        return ValidationErr(verdict if isinstance(verdict, str) else f"{self.name} refuses these arguments.")

    def needs_permission(self, args: BaseModel) -> bool:
        """Whether it may ask. A condition takes a context to decide."""
        return self.asks_permission

    async def needs_permission_in(self, args: BaseModel, ctx: ToolContext) -> bool:
        """As given to `@tool`."""
        if self._condition is None:
            return self.asks_permission
        return bool(await self._run_check(self._condition, args, ctx))

    async def permission_description_in(self, args: BaseModel, ctx: ToolContext) -> str:
        """As given to `@tool`, or else the name and the arguments."""
        if self._describer is None:
            return await super().permission_description_in(args, ctx)
        text = await self._run_check(self._describer, args, ctx)
        if not isinstance(text, str) or not text.strip():
            raise ConfigError(f"@tool {self.name}: permission_description must return text, not {text!r}.")
        return text

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """On a method, the tool of that instance."""
        if not self.is_unbound:
            return self
        if isinstance(self.function, classmethod):
            method = self.function.__get__(instance, owner)
        elif instance is None:
            return self
        else:
            method = MethodType(self.function, instance)
        made = copy(self)
        made.function = made.__wrapped__ = method
        made.is_unbound = False
        return made

    # Copies that do the same are equal, as bound methods are, so that a session sees no change of tools.
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FunctionTool) or self.input_schema is not other.input_schema:
            return False
        return (self.name, self.function) == (other.name, other.function)

    def __hash__(self) -> int:
        return hash(self._model_of)


@overload
def tool(function: Callable[..., Any], /) -> FunctionTool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    idempotent: bool = False,
    needs_permission: NeedsPermission = False,
    external: bool = False,
    category: str | None = None,
    validate: Callable[..., Any] | None = None,
    permission_description: Callable[..., str | Awaitable[str]] | None = None,
    runs_to_end: bool | None = None,
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a tool of a function, a method or a partial. A plain one runs in a thread.

    Its docstring and parameters are what the model reads. The model neither sees nor fills a parameter that
    is already bound, or that is annotated `ToolContext`, `Inject[T]` or with the type of a service.
    With `external`, its results are someone else's text, and are fenced as data.
    `needs_permission` may be a function, plain or async, of any of its parameters by name, and of services.
    So is `validate`, which raises `Retry` or `ToolError` to refuse a call before anyone is asked.
    So is `permission_description`, which returns what the person who is asked reads.
    With `runs_to_end`, a run that is stopped gives a started call 30 s to end, and stores its result. By
    default that holds for a tool with `needs_permission`, and any approved call, unless it is `read_only`.
    """
    return partial(_make, **options) if function is None else _make(function, **options)


def _make(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    idempotent: bool = False,
    needs_permission: NeedsPermission = False,
    external: bool = False,
    category: str | None = None,
    validate: Callable[..., Any] | None = None,
    permission_description: Callable[..., str | Awaitable[str]] | None = None,
    runs_to_end: bool | None = None,
) -> FunctionTool:
    # Binding an argument of a tool, or wrapping it, takes none of its protection away.
    inner = _inner_tools(function)
    # Its condition may rest on an argument that is now out of sight, so the new tool always asks.
    asks = any(each.asks_permission for each in inner) or needs_permission
    made = FunctionTool(function, name, description, asks, validate, permission_description)
    made.asks_each_time = callable(needs_permission) or any(each.asks_each_time for each in inner)
    if runs_to_end is not None:
        made.runs_to_end = runs_to_end
    elif not read_only:
        # One that can need permission has effects that matter, also in a call that nobody is asked about.
        is_protected = made.asks_permission or any(each.runs_to_end is True for each in inner)
        made.runs_to_end = is_protected or "if_approved"
    made.is_read_only, made.is_idempotent = read_only, idempotent
    made.is_external = external or any(each.is_external for each in inner)
    made.category = category or (inner[0].category if inner else None)
    return made


def _inner_tools(function: Callable[..., Any]) -> list[FunctionTool]:
    return [each for each in layers(function) if isinstance(each, FunctionTool)]


def as_tool(item: Any) -> Any:
    """What an agent makes of an item of its `tools` that is no tool. The kernel finds this by entry point."""
    if not callable(item) or isinstance(item, type):
        return item  # the catalog refuses it
    # Kept on the function, since an agent that is made for each request would pay for the schema each time.
    made = vars(item).get("_as_tool") if inspect.isfunction(item) else None
    if made is None or made.function is not item:  # `wraps` copies attributes
        made = _make(item)
        if made.name == "<lambda>":
            raise ConfigError("A lambda has no name for the model to call. Use tool(name=...)(lambda ...).")
        if inspect.isfunction(item):
            vars(item)["_as_tool"] = made
    return made


@lru_cache(maxsize=1024)
def _schema(model: type[BaseModel], name: str) -> LLMTool:
    """Shared by a tool's copies, of which each session makes its own."""
    return LLMTool.from_model(model, name=name)
