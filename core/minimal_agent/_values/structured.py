"""Answers that must fit a pydantic model."""

import re
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from .model_errors import OutputValidationError
from .unknown_keys import dropped_key

M = TypeVar("M", bound=BaseModel)

_FENCED = re.compile(r"```[a-zA-Z]*[ \t\r]*\n(.*)```", re.DOTALL)


def response_format(schema: type[BaseModel]) -> dict[str, Any]:
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", schema.__name__)[:64]
    return {"type": "json_schema", "json_schema": {"name": name, "schema": schema.model_json_schema()}}


def without_fence(text: str) -> str:
    """The inside of a reply that is one Markdown code block. A block among words may be a quotation."""
    fenced = _FENCED.fullmatch(text.strip())
    return fenced[1] if fenced else text


def parse(schema: type[M], text: str) -> M:
    try:
        value = schema.model_validate_json(body := without_fence(text))
    except ValidationError as error:
        raise OutputValidationError(
            f"The answer does not fit {schema.__name__}: {describe(error)}."
        ) from None
    shape, validate = schema.model_json_schema(), partial(schema.model_validate_json, body)
    if problem := dropped_key(from_json(body), shape, shape, validate):
        raise OutputValidationError(f"The answer does not fit {schema.__name__}: {problem}.")
    return value


def describe(error: ValidationError) -> str:
    """A validation's problems on one line, without the input, which may be huge."""
    problems = error.errors(include_url=False)[:10]
    return "; ".join(
        f"{'.'.join(map(str, each['loc']))}: {each['msg']}".removeprefix(": ") for each in problems
    )
