"""A tool whose arguments a JSON Schema describes."""

import hashlib
import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import RootModel

from minimal_agent import BaseTool, ConfigError, ToolContext
from minimal_agent.llm import LLMTool
from minimal_agent.plugins import resolved
from minimal_agent.tools import Access, ToolError, mend_arguments

from .function import NeedsPermission
from .running import run_function
from .signature import open_parameters

Arguments = RootModel[dict[str, Any]]
_COMBINERS = ("allOf", "anyOf", "oneOf")
_OPENERS = ("additionalProperties", "patternProperties", "unevaluatedProperties")


class SchemaTool(BaseTool[Arguments, Any]):
    """What `tool_from_schema` makes."""

    input_schema = Arguments

    def __init__(
        self,
        name: str,
        description: str,
        schema: Mapping[str, Any],
        function: Callable[..., Any],
        asks: NeedsPermission,
        accesses: Callable[..., Sequence[Access]] | None,
        check: bool,
    ) -> None:
        from .json_schema import check_schema

        if not isinstance(name, str) or not name.strip():
            raise ConfigError(f"A tool needs a name, not {name!r}.")
        if not callable(function):
            raise ConfigError(f"The tool {name} needs a function, not {function!r}.")
        self.name = _legal(name, r"[A-Za-z_][\w-]{0,63}")
        self.description = description or ""
        self.function = function
        self._asks, self._accesses = asks, accesses
        self._takes_context = _takes_context(function)
        try:
            self._schema: dict[str, Any] = json.loads(json.dumps(dict(schema), allow_nan=False))
            if check:
                check_schema(self._schema)
            self._offered, self._originals = _offer(self._schema)
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            raise ConfigError(f"The tool {name} has a broken schema: {error}.") from None
        # Otherwise the model could set a parameter of the function that the schema leaves out.
        self._is_closed = bool(self._originals or "properties" in self._schema) and not any(
            self._offered.get(key, False) is not False for key in _OPENERS
        )

    def as_llm_tool(self) -> LLMTool:
        """The schema, in a form that every vendor takes."""
        return LLMTool(name=self.name, description=self.description, parameters=self._offered)

    def parse_arguments(self, arguments: dict[str, Any]) -> Arguments:
        """Mend near misses, and refuse what does not fit the schema."""
        from .json_schema import why_invalid

        args = super().parse_arguments(mend_arguments(arguments, self._offered))
        if self._is_closed and (unknown := [key for key in args.root if key not in self._originals]):
            known = ", ".join(self._originals) or "none"
            raise ToolError(f"there is no argument {unknown[0]!r}. The tool takes: {known}.")
        if why := why_invalid(self._keywords(args), self._schema):
            raise ToolError(why)
        return args

    def needs_permission(self, args: Arguments) -> bool:
        """Whether it may ask."""
        return bool(self._asks)

    async def needs_permission_in(self, args: Arguments, ctx: ToolContext) -> bool:
        """As given to `tool_from_schema`."""
        return bool(
            await resolved(self._asks(**self._keywords(args))) if callable(self._asks) else self._asks
        )

    def accesses(self, args: Arguments, ctx: ToolContext) -> Sequence[Access]:
        """As given to `tool_from_schema`."""
        return self._accesses(**self._keywords(args)) if self._accesses else ()

    async def invoke(self, args: Arguments, ctx: ToolContext) -> Any:
        """Call the function with the model's arguments."""
        leading = (ctx,) if self._takes_context else ()
        return await run_function(self.function, leading, self._keywords(args), ctx, self.is_read_only)

    def _keywords(self, args: Arguments) -> dict[str, Any]:
        return {self._originals.get(key, key): value for key, value in args.root.items()}


def tool_from_schema(
    name: str,
    description: str,
    schema: Mapping[str, Any],
    function: Callable[..., Any],
    *,
    read_only: bool = False,
    idempotent: bool = False,
    needs_permission: NeedsPermission | None = None,
    external: bool = True,
    category: str | None = None,
    runs_to_end: bool | None = None,
    accesses: Callable[..., Sequence[Access]] | None = None,
    check: bool = True,
) -> SchemaTool:
    """Make a tool from the JSON Schema of its arguments. A broken schema raises `ConfigError`.

    The function, plain or async, gets the checked arguments by keyword, and before them the `ToolContext` if
    its first parameter is annotated so. The flags are those of `@tool`, but the result is external text, and
    the tool asks unless it is `read_only`. `accesses` says what a call reaches, for guards to rule on.
    It gets the arguments by keyword, as does a function for `needs_permission`.
    A name that a vendor would refuse, of the tool or of an argument, is changed, the same way each time.
    `check=False` skips the slow check of the schema itself. Arguments are still checked.
    """
    asks = not read_only if needs_permission is None else needs_permission
    made = SchemaTool(name, description, schema, function, asks, accesses, check)
    made.is_read_only, made.is_idempotent, made.is_external = read_only, idempotent, external
    made.category, made.asks_each_time = category, callable(asks)
    if runs_to_end is not None:
        made.runs_to_end = runs_to_end
    elif not read_only:
        made.runs_to_end = bool(asks) or "if_approved"
    return made


def _legal(name: str, pattern: str) -> str:
    """The hash keeps two names apart, so that a grant for one never holds for the other."""
    if re.fullmatch(pattern, name, re.ASCII):
        return name
    plain = re.sub(r"^(?=[\d-])|[^\w-]+", "_", name, flags=re.ASCII)
    return f"{plain[:55].rstrip('_')}_{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"


def _offer(schema: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The schema as one plain object, which vendors demand, and each argument's name in the original."""
    flat = _flatten(schema, schema, set())
    if flat.get("type", "object") not in ("object", ["object"], ["object", "null"]):
        raise ValueError("it must describe an object, whose properties are the arguments")
    legal = {key: _legal(key, r"[\w.-]{1,64}") for key in flat["properties"]}
    offered = {key: value for key, value in flat.items() if key not in ("$schema", "not", "enum", "required")}
    offered |= {
        "type": "object",
        "properties": {legal[key]: each for key, each in flat["properties"].items()},
    }
    if flat["required"]:
        offered["required"] = [legal[key] for key in flat["required"]]
    return offered, {new: old for old, new in legal.items()}


def _flatten(part: Any, root: dict[str, Any], seen: set[int]) -> dict[str, Any]:
    """With the properties of all that it refers to or combines. Calls are checked against the original."""
    if not isinstance(part, dict) or id(part) in seen:
        return {"properties": {}, "required": []}
    seen.add(id(part))
    certain = list(part.get("allOf", ()))
    if "$ref" in part:
        target = root
        for key in part["$ref"].split("/")[1:]:
            target = target[key.replace("~1", "/").replace("~0", "~")]
        certain.append(target)
    flat: dict[str, Any] = {}
    properties, required = dict(part.get("properties", {})), list(part.get("required", ()))
    for each in certain:
        flat |= (inner := _flatten(each, root, seen))
        properties = inner["properties"] | properties
        required += inner["required"]
    choices: dict[str, list[Any]] = {}
    for each in (*part.get("anyOf", ()), *part.get("oneOf", ())):
        for key, own in _flatten(each, root, seen)["properties"].items():
            if own not in choices.setdefault(key, []):
                choices[key].append(own)
    for key, options in choices.items():
        properties.setdefault(key, options[0] if len(options) == 1 else {"anyOf": options})
    for key in required:
        properties.setdefault(key, {})
    flat |= {key: value for key, value in part.items() if key not in ("$ref", *_COMBINERS)}
    return flat | {"properties": properties, "required": list(dict.fromkeys(required))}


def _takes_context(function: Callable[..., Any]) -> bool:
    try:
        first = open_parameters(function)[0]
    except (IndexError, ValueError):  # a built-in may have no signature
        return False
    hint = first.annotation
    is_context = hint is ToolContext or (isinstance(hint, str) and hint.split(".")[-1] == "ToolContext")
    if is_context and first.kind is inspect.Parameter.KEYWORD_ONLY:
        raise ConfigError(f"Take the ToolContext by position: def call({first.name}: ToolContext, /, ...).")
    return is_context
