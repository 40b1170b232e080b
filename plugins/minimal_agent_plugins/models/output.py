"""Any type that pydantic can adapt, as a schema for a model and a reader of its answers."""

import inspect
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, get_origin

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError, from_json, to_json

from minimal_agent import ConfigError
from minimal_agent.llm import OutputValidationError, describe, dropped_key, without_fence
from minimal_agent_plugins._shared.text import sendable

KEY = "value"
"""Providers want an object, so any other type goes in one, under this key."""
_DECIMAL = r"^-?[0-9]+(\.[0-9]+)?$"
# Each reading starts from the beginning. Past the first size they thin out, so their total cost is linear.
_READ_EVERY_PIECE_UP_TO = 2048
_GROWTH_BETWEEN_READINGS = 1 / 16


class JsonOutput:
    """The kernel's `OutputType`."""

    def __init__(self, adapter: TypeAdapter[Any], description: Mapping[str, Any]) -> None:
        self.adapter, self.description = adapter, description
        schema = description["schema"]
        self._own_schema = schema["properties"][KEY] if description["is_wrapped"] else schema
        self._has_decimals = to_json(_DECIMAL) in to_json(schema, fallback=str)

    def parse(self, text: str) -> Any:
        text = without_fence(sendable(text)).strip()  # no parser takes a lone surrogate
        problems = []
        for reading in self._readings(_with_all_digits(text) if self._has_decimals else text):
            try:
                value = self.adapter.validate_json(reading)
            except ValidationError as error:
                problems.append(describe(error))
                continue
            validate, root = partial(self.adapter.validate_json, reading), self.description["schema"]
            problem = dropped_key(from_json(reading), self._own_schema, root, validate, needs_a_field=True)
            if problem is None:
                return value
            problems.append(problem)
        raise OutputValidationError(f"The answer does not fit {self.description['name']}: {problems[0]}.")

    def _readings(self, text: str) -> list[str | bytes]:
        """The likeliest first. A model may add or leave out the wrapper, or leave out a string's quotes."""
        is_wrapped = self.description["is_wrapped"]
        try:
            data = from_json(text)
        except ValueError:
            is_words = is_wrapped and text and not text.startswith(("{", "["))
            return [to_json(text)] if is_words else [text]
        if isinstance(data, dict) and list(data) == [KEY]:
            if is_wrapped:
                return [to_json(data[KEY]), text]
            if KEY not in self._own_schema["properties"]:
                return [text, to_json(data[KEY])]
        return [text] if not is_wrapped or isinstance(data, dict | list | str) else [text, to_json(text)]

    def convert(self, value: Any) -> Any:
        try:
            return self.adapter.validate_python(value)
        except ValidationError as error:
            raise OutputValidationError(
                f"A tool ended the run with a value that does not fit {self.description['name']}: "
                f"{describe(error)}."
            ) from None

    def is_instance(self, value: Any) -> bool:
        try:
            checked = self.adapter.validate_python(value, strict=True)
        except ValidationError:
            return False
        return type(checked) is type(value) or bool(checked == value)  # a dict passes for a model

    def partial_reader(self) -> "PartialJson":
        return PartialJson(self)


class PartialJson:
    """The kernel's `PartialReader`."""

    def __init__(self, output: JsonOutput) -> None:
        self._output = output
        self._pieces: list[str] = []
        self._size = self._next_reading = 0
        self._last = b""

    def add(self, text: str, *, is_last: bool = False) -> tuple[Any, Any] | None:
        self._pieces.append(text)
        self._size += len(text)
        if self._size < self._next_reading and not is_last:
            return None
        if self._size > _READ_EVERY_PIECE_UP_TO:
            self._next_reading = self._size + int(self._size * _GROWTH_BETWEEN_READINGS)
        self._pieces = ["".join(self._pieces)]
        try:
            so_far = re.sub(r"\A\s*```[a-zA-Z]*", "", self._pieces[0])
            data = from_json(so_far.encode(errors="ignore"), allow_partial="trailing-strings")
        except ValueError:
            return None
        if data == {}:
            return None
        if self._output.description["is_wrapped"] and isinstance(data, dict) and list(data) == [KEY]:
            data = data[KEY]
        encoded = to_json(data)
        if encoded == self._last:
            return None
        self._last, value = encoded, None
        # The type's own validators were written for whole values, and may fail in any way on a part.
        with suppress(Exception):
            value = self._output.adapter.validate_json(encoded, experimental_allow_partial=True)
        return data, value


class _Schemas(GenerateJsonSchema):
    def decimal_schema(self, schema: object) -> dict[str, Any]:
        """A string, since whoever reads a JSON number on its way here makes a float of it."""
        return {"type": "string", "pattern": _DECIMAL}


def _with_all_digits(text: str) -> str:
    """The JSON with quotes around each number that a float would round."""

    def number(digits: str) -> float | str:
        return float(digits) if Decimal(repr(float(digits))) == Decimal(digits) else digits

    try:
        return json.dumps(json.loads(text, parse_float=number))
    except (ValueError, ArithmeticError, RecursionError):
        return text


def output_type(kind: Any) -> JsonOutput:
    """What reads answers of this type. Raises `ConfigError` if a model could not give one."""
    if isinstance(kind, str | list | tuple | set | Mapping) or inspect.isroutine(kind):
        raise ConfigError(f"output= takes a type, such as Invoice, list[str] or Cat | Dog, not {kind!r:.80}.")
    try:
        hash(kind)
    except TypeError:
        return _adapted.__wrapped__(kind, "")
    return _adapted(kind, repr(kind))


@lru_cache(maxsize=256)
def _adapted(kind: Any, _spelling: str) -> JsonOutput:
    """The spelling is in the cache's key because `A | B` equals `B | A`, while the order decides a tie."""
    is_class = isinstance(kind, type) and get_origin(kind) is None
    name = getattr(kind, "__name__", "") if is_class else "answer"
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(kind)
        is_model = is_class and issubclass(kind, BaseModel)
        if is_model and kind.model_json_schema.__func__ is not vars(BaseModel)["model_json_schema"].__func__:
            schema = kind.model_json_schema()
        else:
            schema = adapter.json_schema(schema_generator=_Schemas)
    except (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, TypeError) as error:
        cause = str(error).partition("\n")[0].partition(" Set `arbitrary")[0]
        raise ConfigError(
            f"output={name if is_class else repr(kind)} cannot be asked of a model: {cause}\nUse pydantic "
            "models, dataclasses, TypedDicts, enums and plain values, or lists, dicts and unions of them."
        ) from None
    schema, is_wrapped = _as_object(dict(schema))
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64]
    return JsonOutput(adapter, {"name": name, "schema": schema, "is_wrapped": is_wrapped})


def _as_object(schema: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """A schema with named properties at its root, and whether that took a wrapper."""
    shared = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    root = {key: value for key, value in schema.items() if key not in shared}
    if list(root) == ["$ref"]:  # a recursive type
        root = shared.get("$defs", {}).get(root["$ref"].removeprefix("#/$defs/"), root)
    if isinstance(root, dict) and root.get("type") == "object" and "properties" in root:
        return shared | root, False
    return shared | {"type": "object", "properties": {KEY: root}, "required": [KEY]}, True
