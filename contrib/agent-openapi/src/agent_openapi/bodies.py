"""Request bodies: JSON, forms, multipart and plain text. A file is the model's text, never a path."""

from typing import Any, Self

import aiohttp
from openapi_pydantic import Encoding

from minimal_agent.tools import ToolError

from . import styles
from .document import Document, Node
from .schemas import Schema, SchemaCopier, flatten

_FORM = "application/x-www-form-urlencoded"
_MULTIPART = "multipart/form-data"


def _kind(media_type: str) -> str:
    plain = media_type.partition(";")[0].strip().lower()
    return "json" if plain.endswith(("/json", "+json")) or plain == "*/*" else plain


class Body:
    def __init__(self, document: Document, body: Node, media_type: str, media: Node) -> None:
        self._document, self._media = document, media
        self._kind = _kind(media_type)
        self._media_type = media_type
        if "*" in media_type:
            self._media_type = "application/json" if self._kind == "json" else "application/octet-stream"
        self.is_required = body.get("required").value is True

    @classmethod
    def of(cls, document: Document, node: Node) -> Self | None:
        """The body in the media type that suits a model best, if the operation has one."""
        body = document.follow(node)
        content = body.get("content").items()
        for kind in ("json", _FORM, _MULTIPART):
            for media_type, media in content:
                if _kind(media_type) == kind:
                    return cls(document, body, media_type, media)
        return cls(document, body, *content[0]) if content else None

    def schema(self, copier: SchemaCopier) -> Schema:
        if self._kind in ("json", _FORM, _MULTIPART):
            return copier.add(self._media.get("schema"))
        return {"type": "string", "description": f"The content, as {self._media_type}"}

    def encode(self, value: Any) -> aiohttp.Payload:
        if self._kind == "json":
            text = styles.as_json(value)
        elif self._kind not in (_FORM, _MULTIPART):
            text = styles.as_text(value)
        elif not isinstance(value, dict):
            raise ToolError("body must be an object.")
        elif self._kind == _MULTIPART:
            return self._multipart(value)
        else:
            text = styles.joined([pair for name, item in value.items() for pair in self._pairs(name, item)])
        return aiohttp.BytesPayload(text.encode(), content_type=self._media_type)

    def _encoding(self, name: str) -> Encoding:
        return Encoding.model_validate(
            {**(self._media.get("encoding").get(name).value or {}), "headers": None}
        )

    def _pairs(self, name: str, value: Any) -> styles.Pairs:
        encoding = self._encoding(name)
        if isinstance(value, dict) and encoding.style is None and encoding.explode is None:
            value = styles.as_json(value)
        style = encoding.style or "form"
        return styles.in_query(
            name, value, style, style == "form" if encoding.explode is None else encoding.explode
        )

    def _multipart(self, fields: dict[str, Any]) -> aiohttp.Payload:
        writer = aiohttp.MultipartWriter("form-data")
        for name, value in fields.items():
            if not name.isprintable():
                raise ToolError(f"{name!r} cannot be the name of a field.")
            is_file = self._is_file(name)
            declared = (self._encoding(name).contentType or "").partition(",")[0].strip()
            for item in value if isinstance(value, list) and _kind(declared) != "json" else [value]:
                if item is None:
                    continue
                usual = "application/json" if isinstance(item, dict | list) else "text/plain; charset=utf-8"
                media_type = declared if declared and "*" not in declared else usual
                part = aiohttp.BytesPayload(styles.as_text(item).encode(), content_type=media_type)
                names = {"name": name, "filename": name} if is_file else {"name": name}
                part.set_content_disposition("form-data", False, "utf-8", **names)
                writer.append_payload(part)
        return writer

    def _is_file(self, name: str) -> bool:
        owners = self._with_parts(self._media.get("schema"))
        fields = [owner.get("properties").get(name) for owner in owners]
        choices = [each for field in fields for each in self._with_parts(field)]
        choices += [flatten(self._document, each.get("items")) for each in choices]
        return any(
            each.value.get("format") == "binary" or "contentMediaType" in each.value for each in choices
        )

    def _with_parts(self, schema: Node) -> list[Node]:
        schema = flatten(self._document, schema)
        parts = [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key).elements()]
        return [schema, *(flatten(self._document, part) for part in parts)]
