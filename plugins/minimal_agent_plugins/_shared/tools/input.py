"""A base for a tool's arguments."""

from typing import Any

from pydantic import BaseModel, ConfigDict


def _shorten(schema: dict[str, Any]) -> None:
    """Drop what tells a model nothing, since every request pays for the schema."""
    for key in ("title", "additionalProperties"):
        schema.pop(key, None)
    for field in schema["properties"].values():
        field.pop("title", None)
        if field.get("default", ...) is None:
            del field["default"]
            options = [each for each in field.pop("anyOf", ()) if each != {"type": "null"}]
            if len(options) > 1:
                field["anyOf"] = options
            elif options:
                field.update(options[0] | field)


class ToolInput(BaseModel):
    """Arguments with a compact schema."""

    model_config = ConfigDict(json_schema_extra=_shorten, defer_build=True)
