"""Which servers there are: `[mcp.servers]`, and the `mcpServers` JSON of other clients."""

import json
import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import Annotated

from attrs import Factory, frozen
from pydantic import Field, TypeAdapter, ValidationError
from pydantic.alias_generators import to_snake

from minimal_agent import ConfigError, MissingExtraError
from minimal_agent.config import Config, Layer, Loader, is_trusted, read_small, user_dir, variable
from minimal_agent_plugins.permissions.api import PermissionsConfig

from .config import McpConfig, Server, parse_server

_Port = Annotated[int, Field(gt=0, lt=65536)]
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


@frozen
class Listing:
    servers: dict[str, Server] = Factory(dict)
    origins: dict[str, str] = Factory(dict)
    problems: list[str] = Factory(list)
    """Why a JSON file, or entries of one, are left out."""

    @property
    def enabled(self) -> dict[str, Server]:
        return {name: server for name, server in self.servers.items() if server.enabled}


def load(config: Config) -> Listing:
    found = Listing()
    if config.workspace:
        for path, own in ((user_dir() / "mcp.json", True), (config.workspace / ".mcp.json", False)):
            try:
                _read_json(path, found, config.workspace, own=own)
            except ConfigError as error:
                # Other programs write these files too, and all else works without them.
                found.problems.append(f"{error} Its servers are left out.")
    for name, server in config.table("mcp", McpConfig).servers.items():
        layer = config.trusted_only().origin("mcp", "servers", name)
        if layer and layer.inherited and server.command:
            server = server.model_copy(update={"cwd": str(server.folder(layer.directory))})
        found.servers[name], found.origins[name] = server, layer.name if layer else ""
    # The guard withholds their tools. This spares starting them.
    permissions = config.table("permissions", PermissionsConfig)
    for profile in (permissions, *(permissions.profiles[name] for name in permissions.profile)):
        for patterns, name in product(profile.mcp_allow, found.enabled):
            if not any(fnmatchcase(name.casefold(), each.strip().casefold()) for each in patterns):
                found.servers[name] = found.servers[name].model_copy(update={"enabled": False})
    return found


def _note(listing: Listing) -> str:
    return f"The MCP servers have changed. They are now: {', '.join(listing.enabled) or 'none'}."


SERVERS = Loader("MCP servers", load, _note)


def _read_json(path: Path, found: Listing, workspace: Path, *, own: bool) -> None:
    content = read_small(path)
    if not (content and content.strip()):
        return
    if not (own or is_trusted(path, content)):
        found.problems.append(f"{path} is not applied until you read it and run: minimal-agent trust")
        return
    for name, entry in _entries(_parse(content, path), path).items():
        try:
            found.servers[name] = _from_json(entry, Layer(name, {}), workspace)
            found.origins[name] = os.fspath(path)
        except ConfigError as error:
            found.problems.append(f"{path}: the server {name} is left out: {error}")


def _parse(content: bytes, path: Path) -> object:
    # Strict JSON needs no extra, and is read far faster.
    with suppress(ValueError, RecursionError):
        return json.loads(content)
    try:
        import json5
    except ImportError:
        raise MissingExtraError(f"{path} is not strict JSON. Reading it", "mcp") from None
    try:
        return json5.loads(content.decode(json.detect_encoding(content)))
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise ConfigError(f"{path} is not valid JSON: {cause}.") from None


def _entries(document: object, path: Path) -> dict[str, object]:
    """The servers by name, from under "mcpServers" or "servers", or from the top level."""
    if isinstance(document, dict):
        wrapped = document.get("mcpServers", document.get("servers"))
        if isinstance(wrapped, dict) and not _is_server(wrapped):
            return wrapped
        if not document or any(map(_is_server, document.values())):
            return {name: entry for name, entry in document.items() if isinstance(entry, dict)}
    raise ConfigError(f'{path} must hold {{"mcpServers": {{"NAME": {{...}}}}}}.')


def _is_server(entry: object) -> bool:
    return isinstance(entry, dict) and any(isinstance(entry.get(key), str) for key in ("command", *_URL_KEYS))


def _from_json(entry: object, layer: Layer, workspace: Path) -> Server:
    """Keys that only other clients know are passed over."""

    def value_of(match: re.Match[str]) -> str:
        if folder := {"workspaceFolder": workspace, "userHome": Path.home()}.get(match[1]):
            return os.fspath(folder)
        if match[2] is not None and not variable(match[1]):
            return match[2]
        return layer.expand(f"${{{match[1]}}}", "it")

    def expand(value: object) -> object:
        if isinstance(value, str) and "${input:" in value:
            raise ConfigError("it asks an editor for ${input:...}. Use a variable, as ${NAME}.")
        return _VARIABLE.sub(value_of, value) if isinstance(value, str) else value

    if not isinstance(entry, dict) or not isinstance(arguments := entry.get("args") or [], list):
        raise ConfigError("it must be an object, and its args a list.")
    if entry.get("disabled") is True or entry.get("enabled") is False:
        return Server(enabled=False)
    kind = str(entry.get("type") or entry.get("transport")).strip().lower()
    values = {
        "command": [expand(each) for each in (entry["command"], *arguments)] if entry.get("command") else [],
        "url": expand(next(filter(None, map(entry.get, _URL_KEYS)), None)),
        "transport": "sse" if kind == "sse" else "auto",
        "cwd": expand(entry.get("cwd")),
        "required": entry.get("required") or False,
    }
    for key in ("env", "headers"):
        table = entry.get(key) or {}
        values[key] = {k: expand(v) for k, v in table.items()} if isinstance(table, dict) else table
    if isinstance(client := entry.get("oauth"), dict):
        values["oauth"] = _oauth_from_json({to_snake(key): expand(value) for key, value in client.items()})
    return parse_server(values)


def _oauth_from_json(client: dict[str, object]) -> dict[str, object]:
    if port := client.get("callback_port"):
        try:
            number: int = TypeAdapter(_Port).validate_python(port)
        except ValidationError:
            raise ConfigError("its callbackPort must be a whole number from 1 to 65535.") from None
        client.setdefault("redirect_uri", f"http://localhost:{number}/callback")
    if isinstance(scopes := client.get("scopes"), str):
        client["scopes"] = scopes.split()
    return client
