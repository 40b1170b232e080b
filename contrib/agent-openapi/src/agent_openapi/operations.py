"""One operation: the arguments that the model is offered, and the request that they become."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from openapi_pydantic import Parameter
from yarl import URL

from minimal_agent.tools import ToolError

from . import styles
from .bodies import Body
from .credentials import Placed
from .document import Document, DocumentError, Node
from .schemas import Parts, Schema, SchemaCopier
from .transport import Request

MAX_PARAMETERS = 300
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch")
_VARIABLE = re.compile(r"\{([^{}]+)\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# These decide who is asking, which server answers or what a request means, so they are not the model's.
_RESERVED_HEADER = re.compile(
    r"accept|content-(type|length)|(proxy-)?authorization|cookie|host|connection|transfer-encoding|upgrade"
    r"|x-(http-)?method(-override)?"
)


@dataclass(frozen=True)
class Listed:
    """An operation as the document lists it, which is enough to choose it by."""

    method: str
    path: str
    node: Node
    path_item: Node

    def text(self, key: str) -> str:
        value = self.node.get(key).value
        return value[:1000].strip() if isinstance(value, str) else ""

    @property
    def route(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def tags(self) -> list[str]:
        tags = self.node.get("tags").value
        return [f"tag:{tag}" for tag in tags[:20] if isinstance(tag, str)] if isinstance(tags, list) else []

    @property
    def description(self) -> str:
        route = f"{self.route} (deprecated)" if self.node.get("deprecated").value is True else self.route
        return "\n".join(filter(None, dict.fromkeys([self.text("summary"), self.text("description"), route])))


def list_operations(path: str, item: Node) -> Iterator[Listed]:
    for method in _METHODS:
        if isinstance(item.get(method).value, dict):
            yield Listed(method.upper(), path, item.get(method), item)


class Operation:
    def __init__(
        self, parts: Parts, listed: Listed, base: URL, fixed: Placed, hidden: Container[tuple[str, str]]
    ) -> None:
        """`fixed` is sent with each call. `hidden` has the places and lower-case names of all secrets."""
        if not listed.path.startswith("/"):
            raise DocumentError("its path does not start with a slash")
        self.method = listed.method
        # Documents tell two operations on one path apart by a fragment, or by a fixed query.
        self._path, _, self._query = listed.path.partition("#")[0].partition("?")
        self._base, self._fixed, self._hidden = base, fixed, hidden
        self._parameters: dict[str, Parameter] = {}
        document, copier = parts.document, SchemaCopier(parts)
        self._body = Body.of(document, listed.node.get("requestBody"))
        properties = {"body": self._body.schema(copier)} if self._body else {}
        required = ["body"] if self._body and self._body.is_required else []
        for parameter, schema in self._read_parameters(document, listed):
            name = parameter.name
            while name in properties:
                name = f"{parameter.param_in.value}_{name}"
            self._parameters[name] = parameter
            properties[name] = copier.add(schema)
            if parameter.description:
                properties[name]["description"] = parameter.description[:500]
            if parameter.required or parameter.param_in == "path":
                required.append(name)
        copier.finish()
        self.schema: Schema = {"type": "object", "properties": properties, "required": required}

    def _read_parameters(self, document: Document, listed: Listed) -> Iterator[tuple[Parameter, Node]]:
        lists = [listed.path_item.get("parameters"), listed.node.get("parameters")]
        if any(isinstance(each.value, list) and len(each.value) > MAX_PARAMETERS for each in lists):
            raise DocumentError(f"it has over {MAX_PARAMETERS} parameters")
        variables = _VARIABLE.findall(self._path)
        undeclared = [Node({"name": name, "in": "path"}, listed.node.uri) for name in variables]
        found = {}
        for node in map(document.follow, [*undeclared, *lists[0].elements(), *lists[1].elements()]):
            # The library's own schema model would refuse a whole parameter for one odd keyword.
            keys = ("name", "in", "description", "required", "style", "explode")
            fields = {key: node.get(key).value for key in keys if node.get(key).value is not None}
            content = node.get("content").items()[:1]
            parameter = Parameter.model_validate(fields | {"content": {kind: {} for kind, _ in content}})
            schema = (content[0][1] if content else node).get("schema")
            found[parameter.param_in.value, parameter.name] = parameter, schema
        for (place, name), each in found.items():
            if place == "header" and not _HEADER_NAME.fullmatch(name):
                raise DocumentError(f"{name!r} is not a header's name")
            is_reserved = place == "header" and _RESERVED_HEADER.fullmatch(name.lower())
            is_unused = place == "path" and name not in variables
            if not (is_reserved or is_unused or (place, name.lower()) in self._hidden):
                yield each

    def request(self, arguments: Mapping[str, Any], routes: Container[str], allow_slashes: bool) -> Request:
        """`routes` has each operation of the document, as "GET /path"."""
        variables: dict[str, str] = {}
        headers: dict[str, str] = {}
        pairs: dict[str, styles.Pairs] = {"query": [], "cookie": []}
        for argument, parameter in self._parameters.items():
            value, name, place = arguments.get(argument), parameter.name, parameter.param_in.value
            if value is None:
                continue
            if parameter.content:
                is_json = "json" in next(iter(parameter.content))
                value = styles.as_json(value) if is_json else styles.as_text(value)
            style = parameter.style or ("form" if place in pairs else "simple")
            explode = style == "form" if parameter.explode is None else parameter.explode
            if place == "path":
                variables[name] = styles.in_path(name, value, style, explode)
            elif place == "header":
                headers[name] = styles.in_header(value, explode)
                if re.search(r"[\x00-\x1f\x7f]", headers[name]):
                    raise ToolError(f"{argument} must be one line, with no control characters.")
            else:
                pairs[place] += styles.in_query(name, value, style, explode)
        for place, given in pairs.items():
            # The keys of an object become names, and the model chooses them.
            for name, _ in given:
                if (place, unquote(name).lower()) in self._hidden or name == "_method":
                    raise ToolError(f"{unquote(name)} is not yours to set.")
        for (place, name), secret in self._fixed.items():
            if place == "header":
                headers[name] = secret
            elif place == "query":
                pairs[place].append((styles.escaped(name), styles.escaped(secret)))
            else:
                pairs[place].append((name, secret))
        cookies = [headers.pop(name) for name in list(headers) if name.lower() == "cookie"]
        if cookie := "; ".join(filter(None, [*cookies, styles.joined(pairs["cookie"], "; ")])):
            headers["Cookie"] = cookie
        path = self._base.raw_path.rstrip("/") + self._fill_path(variables, routes, allow_slashes)
        query = "&".join(filter(None, [quote(self._query, safe="=&%"), styles.joined(pairs["query"])]))
        url = URL.build(
            scheme=self._base.scheme,
            authority=self._base.raw_authority,
            path=path,
            query_string=query,
            encoded=True,
        )
        has_body = self._body and arguments.get("body") is not None
        body = self._body.encode(arguments["body"]) if self._body and has_body else None
        return Request(self.method, url, headers, body)

    def _fill_path(self, variables: Mapping[str, str], routes: Container[str], allow_slashes: bool) -> str:
        """An argument must not turn the call into one of another operation, which may be left out or ask."""
        parts = _VARIABLE.split(self._path)
        for name in parts[1::2]:
            segments = re.split(r"[/\\]", unquote(variables.get(name, "")))
            if len(segments) > 1 and not allow_slashes:  # Many servers decode %2F before they route.
                raise ToolError(f"{name} cannot hold a slash, unless the operator sets allow_slashes.")
            if any(each.partition(";")[0] in (".", "..") or not each for each in segments):
                raise ToolError(f"{name} cannot be empty, '.' or '..', nor have such a part.")
        parts[::2] = [quote(text, safe="/%:@!$&'()*+,;=") for text in parts[::2]]
        parts[1::2] = [variables[name] for name in parts[1::2]]
        path = "".join(parts)
        if variables and (route := f"{self.method} {unquote(path)}") in routes:
            raise ToolError(f"{route} is another operation.")
        return path
