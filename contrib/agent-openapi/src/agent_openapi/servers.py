"""Where requests go. The operator chooses the server; a document can choose only paths on it."""

from openapi_pydantic import Server
from yarl import URL

from .config import Api
from .document import Document, DocumentError, Node
from .transport import is_http, same_origin


class Servers:
    def __init__(self, document: Document, api: Api) -> None:
        self._home = document.url
        self._declared = self._urls(document.root.get("servers")) or [self._resolve("/")]
        first = self._declared[0]
        if api.base_url:
            self.base = URL(api.base_url)
        elif self._home and (own := [url for url in self._declared if same_origin(url, self._home)]):
            self.base = own[0]
        elif not is_http(first):
            raise DocumentError("it names no server. Set base_url")
        elif self._home or api.credentials or api.headers:
            raise DocumentError(f'it names the server {first}. If you trust that, set base_url = "{first}"')
        else:
            self.base = first

    def of_operation(self, servers: Node) -> URL:
        urls = self._urls(servers)
        if not urls or any(url in self._declared for url in urls):
            return self.base
        for url in urls:
            if same_origin(url, self.base):
                return url
        for url in urls:
            # `base_url` stands in for the document's own server, as with a staging copy.
            if not url.host or any(same_origin(url, each) for each in self._declared):
                return self.base.with_path(url.path)
        raise DocumentError(f"it is on another server, {urls[0]}")

    def _urls(self, servers: Node) -> list[URL]:
        urls = []
        for node in servers.elements()[:20]:
            variables = {
                name: {"default": str(each.get("default").value)}
                for name, each in node.get("variables").items()
            }
            server = Server.model_validate({"url": node.get("url").value, "variables": variables})
            address = server.url
            for name, variable in (server.variables or {}).items():
                address = address.replace(f"{{{name}}}", variable.default)[:2000]
            urls.append(self._resolve(address))
        return urls

    def _resolve(self, address: str) -> URL:
        url = self._home.join(URL(address)) if self._home else URL(address)
        return url.with_user(None) if url.host else url
