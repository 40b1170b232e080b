"""A function as a tool."""

import asyncio
import inspect
import re
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Annotated, Any, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, Field, PydanticSchemaGenerationError, TypeAdapter, create_model
from pydantic.fields import FieldInfo

from ..errors import ConfigError
from ..internal.threads import in_own_thread
from ..plugins.injection import resolved
from ..plugins.needs import Need, needs_of
from .base import BaseTool, ToolContext

_ARGS_SECTION = re.compile(r"^Args:\n((?:[ \t]+.*\n?)+)", re.MULTILINE)


class FunctionTool(BaseTool[BaseModel, Any]):
    """It can still be called as the function."""

    def __init__(
        self, function: Callable[..., Any], name: str | None, description: str | None, asks: bool
    ) -> None:
        update_wrapper(self, function)
        self.function = function
        self.name = name or function.__name__
        self._asks = asks
        self._context: str | None = None
        self.services: list[Need] = []
        self._parameters: dict[str, str] = {}
        doc = inspect.getdoc(function) or ""
        self.input_schema = create_model(
            f"{self.name}_input",
            __doc__=description or _ARGS_SECTION.sub("", doc).strip(),
            __config__=ConfigDict(extra="forbid", title=self.name),
            **self._fields(_argument_docs(doc)),
        )

    def _fields(self, docs: dict[str, str]) -> dict[str, Any]:
        hints = get_type_hints(self.function, include_extras=True)
        keyword_only = {need.parameter: need for need in needs_of(self.function, keyword_only=True)}
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(self.function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise ConfigError(
                    f"@tool {self.name}: the parameter {name!r} must be one that can be passed by name."
                )
            if hints.get(name) is ToolContext:
                self._context = name
            elif name in keyword_only and _is_service(keyword_only[name].kind):
                self.services.append(keyword_only[name])
            else:
                reserved = name.startswith(("_", "model_")) or hasattr(BaseModel, name)
                field = f"arg_{name}" if reserved else name
                self._parameters[field] = name
                default = ... if parameter.default is parameter.empty else parameter.default
                own = FieldInfo.from_annotated_attribute(hints.get(name, Any), default)
                described = Field(alias=name, description=own.description or docs.get(name))
                fields[field] = (Annotated[hints.get(name, Any), described], default)
        return fields

    async def invoke(self, args: BaseModel, ctx: ToolContext) -> Any:
        arguments = {name: getattr(args, field) for field, name in self._parameters.items()}
        if self._context:
            arguments[self._context] = ctx
        if self.services:
            arguments |= await ctx.session._scope.wiring.provide(self.services, self.function)
        if inspect.iscoroutinefunction(self.function):
            return await self.function(**arguments)
        work = in_own_thread(partial(self.function, **arguments))
        try:
            return await resolved(await asyncio.wrap_future(work))
        finally:
            if not work.done() and not self.is_read_only:
                ctx.session._scope.stragglers.append(work)

    def needs_permission(self, args: BaseModel) -> bool:
        return self._asks

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


@overload
def tool(function: Callable[..., Any], /) -> FunctionTool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    idempotent: bool = False,
    needs_permission: bool = False,
    category: str | None = None,
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a tool of a function. A plain one runs in a thread.

    Its docstring and parameters are what the model reads. A parameter annotated `ToolContext`, and
    a keyword-only one annotated with a service or a settings model, are filled in instead.
    """
    return partial(_make, **options) if function is None else _make(function, **options)


def _make(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    idempotent: bool = False,
    needs_permission: bool = False,
    category: str | None = None,
) -> FunctionTool:
    made = FunctionTool(function, name, description, needs_permission)
    made.is_read_only, made.is_idempotent, made.category = read_only, idempotent, category
    return made


def _is_service(kind: Any) -> bool:
    """Whether the model could not supply it. A keyword-only pydantic model is a plugin's settings."""
    if not isinstance(kind, type) or kind is Any:
        return False
    try:
        TypeAdapter(kind)
    except PydanticSchemaGenerationError:
        return True
    return issubclass(kind, BaseModel) or hasattr(kind, "lifetime")


def _argument_docs(doc: str) -> dict[str, str]:
    section = _ARGS_SECTION.search(doc)
    entries = (
        re.split(r"^(\w+)(?: \(.*?\))?:", inspect.cleandoc(f"\n{section[1]}"), flags=re.M)
        if section
        else [""]
    )
    return {name: " ".join(text.split()) for name, text in zip(entries[1::2], entries[2::2], strict=True)}
