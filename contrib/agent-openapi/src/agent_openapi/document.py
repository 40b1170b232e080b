"""Reading a document, and following its references as far as they may go."""

import asyncio
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin
from urllib.request import url2pathname

import aiohttp
import yaml
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from yarl import URL

from minimal_agent.plugins import in_own_thread

from .transport import Request, is_http, same_origin, send

MAX_BYTES = 64 * 2**20
MAX_FILES = 5000
MAX_DEPTH = 200
MAX_CHAIN = 20


class DocumentError(ValueError):
    """The document, or a part of it, cannot be used."""


@dataclass(frozen=True)
class Node:
    """A value, and the address of the file that its references start from."""

    value: Any
    uri: str

    def get(self, key: str) -> "Node":
        return Node(self.value.get(key) if isinstance(self.value, dict) else None, self.uri)

    def items(self) -> list[tuple[str, "Node"]]:
        pairs = self.value.items() if isinstance(self.value, dict) else ()
        return [(str(key), Node(value, self.uri)) for key, value in pairs]

    def elements(self) -> list["Node"]:
        return [Node(value, self.uri) for value in self.value] if isinstance(self.value, list) else []


class _Loader(yaml.CSafeLoader):
    """OpenAPI's YAML has JSON's types: NO, on, 12:30 and 2024-01-01 are text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(0|[1-9][0-9]*|(?=\.[0-9]))(\.[0-9]*)?([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def _parse(data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError:
        pass
    # libyaml builds its tree by recursion in C, where too deep a document would end the process.
    depth = 0
    for event in yaml.parse(data, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise DocumentError(f"it is nested over {MAX_DEPTH} deep")
    return yaml.load(data, _Loader)


class Document:
    def __init__(self, source: str, headers: Mapping[str, str], seconds: float) -> None:
        self.url = URL(source) if is_http(URL(source)) else None
        self._headers = headers
        self._seconds = seconds
        self._bytes_left = MAX_BYTES
        self._files: dict[str, Any] = {}
        self._targets: dict[tuple[str, str], Node | None] = {}
        self.unfollowed: dict[str, str] = {}
        """Why, for each reference that was not followed."""
        path = Path(source).expanduser().resolve()
        self._folder = path.parent
        uri = str(self.url.with_fragment(None)) if self.url else path.as_uri()
        self.root = Node(self._file(uri), uri)
        if self.root.get("swagger").value:
            raise DocumentError("it is Swagger 2. Convert it to OpenAPI 3, for example with swagger2openapi")
        if not str(self.root.get("openapi").value).startswith("3."):
            raise DocumentError("it is not an OpenAPI 3 document, such as a server's /openapi.json")

    def follow(self, node: Node) -> Node:
        """What the node refers to, or the node itself."""
        for _ in range(MAX_CHAIN):
            reference = node.get("$ref").value
            if not isinstance(reference, str):
                return node
            target = self.target(reference, node.uri)
            if target is None:
                raise DocumentError(f"the reference {reference} is not followed")
            node = target
        raise DocumentError("its references go round in a circle")

    def target(self, reference: str, base: str) -> Node | None:
        if (reference, base) not in self._targets:
            self._targets[reference, base] = None
            try:
                uri, pointer = urldefrag(urljoin(base, reference))
                resolver = Registry[Any]().resolver_with_root(Resource.opaque(self._file(uri)))
                self._targets[reference, base] = Node(resolver.lookup(f"#{pointer}").contents, uri)
            except DocumentError as error:
                self.unfollowed[reference] = str(error)
            except (Unresolvable, ValueError, TypeError):
                self.unfollowed[reference] = "it points at nothing"
        return self._targets[reference, base]

    def _file(self, uri: str) -> Any:
        if uri not in self._files:
            if len(self._files) >= MAX_FILES:
                raise DocumentError(f"the document has over {MAX_FILES} files")
            try:
                data = self._download(URL(uri), self.url) if self.url else self._read(URL(uri))
                self._bytes_left -= len(data)
                if self._bytes_left < 0:
                    raise DocumentError(f"the document is over {MAX_BYTES // 2**20} MiB")
                self._files[uri] = _parse(data)
            except yaml.YAMLError as error:
                self._files[uri] = DocumentError(f"it is not JSON or YAML: {' '.join(str(error).split())}")
            except (OSError, ValueError, RecursionError, aiohttp.ClientError) as error:
                self._files[uri] = DocumentError(str(error) or type(error).__name__)
        if isinstance(self._files[uri], DocumentError):
            raise DocumentError(str(self._files[uri]))
        return self._files[uri]

    def _read(self, url: URL) -> bytes:
        path = Path(url2pathname(url.raw_path)).resolve()
        if url.scheme != "file" or url.host or not path.is_relative_to(self._folder):
            raise DocumentError("it is outside the document's folder")
        if not path.is_file():
            raise DocumentError("there is no such file")
        with path.open("rb") as file:
            return file.read(max(self._bytes_left, 0) + 1)

    def _download(self, url: URL, home: URL) -> bytes:
        if not same_origin(url, home):
            raise DocumentError("it is not on the document's server")
        request, limit = Request("GET", url, self._headers), max(self._bytes_left, 0) + 1
        # In a thread, since the caller's may be running an event loop.
        work = in_own_thread(lambda: asyncio.run(send(request, max_bytes=limit, seconds=self._seconds)))
        response = work.result()
        if "Location" in response.headers and response.status != 200:
            raise DocumentError(f"it redirects to {response.headers['Location']}. Name that, if you trust it")
        if response.status != 200:
            raise DocumentError(f"the server answered HTTP {response.status}")
        return bytes(response.body)
