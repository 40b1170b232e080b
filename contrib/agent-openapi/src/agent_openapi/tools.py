"""From an entry of the settings to its tools."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from yarl import URL

from minimal_agent import ConfigError, ImagePart
from minimal_agent.errors import suggestion
from minimal_agent.tools import AnyTool, BridgeEntry, tool_from_schema

from . import calls, credentials
from .config import Api
from .document import Document, DocumentError
from .operations import Listed, Operation, list_operations
from .schemas import Parts
from .servers import Servers
from .transport import same_origin

log = logging.getLogger("minimal_agent")


def load_tools(label: str, api: Api) -> list[AnyTool]:
    secrets = {name: value.get_secret_value() for name, value in api.credentials.items()}
    headers = {name: value.get_secret_value() for name, value in api.headers.items()}
    scrub = credentials.Scrubber(secrets.values(), headers)
    try:
        # A document that is published elsewhere is fetched without the API's headers.
        is_own = not api.base_url or same_origin(URL(api.document), URL(api.base_url))
        document = Document(api.document, headers if is_own else {}, api.timeout)
        servers = Servers(document, api)
        placed = credentials.place(document, secrets)
    except (ValueError, TypeError) as error:
        raise ConfigError(scrub(f"Cannot use {api.document.partition('?')[0]}: {error}.")) from None
    always = {("header", name): value for name, value in headers.items()}
    hidden = {(place, name.lower()) for each in (always, *placed.values()) for place, name in each}
    operations = list(_listed(label, document))
    parts = Parts(document)
    routes = {each.route for each in operations}

    def make(item: tuple[Listed, bool], name: str, _: bool) -> AnyTool:
        listed, read_only = item
        own_servers = listed.node.get("servers")
        base = servers.of_operation(own_servers if own_servers.value else listed.path_item.get("servers"))
        security = listed.node.get("security")
        chosen = credentials.choose(
            document.root.get("security") if security.value is None else security, placed
        )
        operation = Operation(parts, listed, base, always | chosen, hidden)

        async def call(**arguments: Any) -> str | ImagePart:
            request = operation.request(arguments, routes, api.allow_slashes)
            return await calls.call(request, api, scrub, read_only=read_only)

        # The copier makes only valid schemas, and checking them would be most of the time to load.
        return tool_from_schema(
            name, listed.description, operation.schema, call, read_only=read_only, check=False
        )

    entry = BridgeEntry(prefix=api.prefix, allow_flagged=api.allow_flagged, required=api.required)
    tools = entry.build(label, _chosen(label, api, operations), make)
    if document.unfollowed:
        reference, why = next(iter(document.unfollowed.items()))
        count = len(document.unfollowed)
        log.warning(
            "%s: references not followed: %d. The first is %r: %s.", label, count, reference, scrub(why)
        )
    if not operations:
        log.warning("%s: the document has no operations.", label)
    return tools


def _listed(label: str, document: Document) -> Iterator[Listed]:
    for path, item in document.root.get("paths").items():
        try:
            yield from list_operations(path, document.follow(item))
        except DocumentError as error:
            log.warning("%s: the path %r is left out: %s.", label, path, error)


def _names(operations: list[Listed]) -> list[str]:
    """A name that two operations want goes to neither, so that one never gets the other's grant."""
    wanted = [
        re.sub(r"[^\w-]+", "_", each.text("operationId") or each.route.lower()).strip("_")
        for each in operations
    ]
    counts = Counter(wanted)
    return [
        name if name and counts[name] == 1 else each.route
        for name, each in zip(wanted, operations, strict=True)
    ]


def _chosen(label: str, api: Api, operations: list[Listed]) -> Iterator[tuple[str, tuple[Listed, bool]]]:
    """The name of each operation to offer, and whether it is read-only."""
    used: set[str] = set()
    names = _names(operations)
    for name, each in zip(names, operations, strict=True):
        included, excluded, read_only = (
            {pattern for pattern in patterns if _matches(pattern, name, each)}
            for patterns in (api.include, api.exclude, api.read_only)
        )
        used |= included | excluded | read_only
        if included and not excluded:
            yield name, (each, bool(read_only))
    for key in ("include", "exclude", "read_only"):
        for pattern in getattr(api, key) if key in api.model_fields_set else ():
            # A whole method cannot be misspelt, and may be excluded in case the API gains it.
            is_method = re.fullmatch(r"(?i)(get|put|post|delete|options|head|patch) +/?\*", pattern)
            if pattern in used:
                continue
            known = {*names, *(word for each in operations for word in (each.route, *each.tags))}
            problem = f"{key} names {pattern!r}, which matches no operation. {suggestion(pattern, known)}"
            if (key == "exclude" and not is_method) or (key == "include" and api.required):
                raise ConfigError(problem)
            log.warning("%s: %s", label, problem)


def _matches(pattern: str, name: str, operation: Listed) -> bool:
    """Each kind of pattern sees only its own kind of name: a POST with the id "GET all" is no GET."""
    if pattern.startswith("tag:"):
        return any(fnmatchcase(tag, pattern) for tag in operation.tags)
    if route := re.fullmatch(r"(?i)(get|put|post|delete|options|head|patch|\*) +([/*].*)", pattern):
        return fnmatchcase(operation.route, f"{route[1].upper()} {route[2]}")
    return fnmatchcase(name, pattern) or fnmatchcase(operation.text("operationId"), pattern)
