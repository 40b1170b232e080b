"""A server on the installed SDK. With a port, it serves HTTP behind OAuth."""

import secrets
import sys
from typing import Annotated

from mcp.server.auth import provider as auth
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.shared.auth import OAuthToken
from pydantic import BaseModel


class Authority:
    known = {"given": auth.AccessToken(token="given", client_id="c", scopes=[])}

    async def get_client(self, key):
        return self.known.get(key)

    load_access_token = get_client

    async def register_client(self, client):
        self.known[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        self.known[code] = auth.AuthorizationCode(
            **params.model_dump(exclude={"scopes"}),
            code=code,
            scopes=[],
            expires_at=2**40,
            client_id=client.client_id,
        )
        return auth.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.known.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return OAuthToken(access_token="given")


port = sys.argv[1:] and int(sys.argv[1])
url = f"http://127.0.0.1:{port}"
guarded = port and {
    "auth_server_provider": Authority(),
    "auth": AuthSettings(
        issuer_url=url,
        resource_server_url=f"{url}/mcp",
        client_registration_options=ClientRegistrationOptions(enabled=True),
    ),
}
server = MCPServer("notes", **(guarded or {}))


@server.resource("note://today")
def today() -> str:
    return "Buy milk."


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(today)
    await ctx.notify_tools_changed()
    await ctx.notify_resource_updated("note://today")
    return str(ctx.request_context.protocol_version)


class Age(BaseModel):
    years: int


def ask_age() -> Elicit[Age]:
    return Elicit("How old?", Age)


@server.tool()
def older(age: Annotated[Age, Resolve(ask_age)]) -> int:
    return age.years + 1


server.run("streamable-http", port=port) if port else server.run()
