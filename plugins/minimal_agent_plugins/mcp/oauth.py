"""Signing in to a server. A run uses saved tokens; only `mcp login` opens a browser."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from urllib.parse import urlsplit

from mcp.client import oauth

from minimal_agent.config import user_dir
from minimal_agent.plugins import off_loop

from .config import OAuthClient, Server

OpenUrl = Callable[[str], Awaitable[object]]
USER = "local"
CHALLENGE_SECONDS = 7 * 24 * 3600


class _ClientWithoutIssuer(oauth.OAuthSteps):
    """Other programs' files give a client's id alone, and leave the server to name the issuer."""

    def __init__(self, client_id: str, has_secret: bool) -> None:
        self._client_id, self._has_secret = client_id, has_secret

    async def get_client(
        self, ctx: oauth.StepContext, discovery: oauth.Discovery, scopes: Sequence[str], /
    ) -> oauth.RegisteredClient:
        issuer = discovery.authorization_server.issuer
        if self._has_secret:
            raise oauth.OAuthError(
                f"a client secret goes only to an issuer that you name. The server names {issuer!r:.200}. "
                "If you registered the client there, give that as issuer under oauth"
            )
        return oauth.RegisteredClient(issuer=issuer, client_id=self._client_id)


def auth_for(server: Server, open_url: OpenUrl | None = None) -> oauth.UserAuth | None:
    """Saved tokens are used and refreshed. Only with `open_url` is the person sent to a browser."""
    url = server.url or ""
    parts = urlsplit(url)
    private = parts.scheme == "https" or parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not private or parts.username or "authorization" in map(str.lower, server.headers):
        return None
    own = server.oauth or OAuthClient()
    client = steps = None
    if own.client_id and own.issuer:
        client = oauth.RegisteredClient(
            issuer=own.issuer, client_id=own.client_id, client_secret=own.client_secret
        )
    elif own.client_id:
        steps = _ClientWithoutIssuer(own.client_id, bool(own.client_secret))
    settings = oauth.ServerSettings(
        client=client,
        issuer=None if client else own.issuer,
        scopes=own.scopes,
        redirect_uri=own.redirect_uri,
        # The user registered this address with the issuer, so it cannot vary.
        allow_fixed_redirect_uri=bool(own.redirect_uri),
    )
    return oauth.OAuthApp(
        "minimal-agent",
        store=_store(),
        authorization_handler=partial(oauth.authorize_in_browser, open_url=open_url) if open_url else None,
        client_metadata_url=own.client_metadata_url,
        server_settings={url: settings},
        steps=steps,
    ).auth(url, user_id=USER)


def advice(name: str, error: oauth.AuthorizationRequiredError) -> str:
    wanted = "you to sign in"
    if error.challenge and error.challenge.insufficient_scope:
        wanted = f"more access ({' '.join(error.challenge.scopes)[:200] or 'it names no scope'})"
    return f"it wants {wanted}. Run: minimal-agent mcp login {name}"


async def save_challenge(challenge: oauth.Challenge) -> None:
    """Keep what a refused call asked for. A login calls no tool, so it would not be asked again."""
    store, key = await off_loop(_store), _challenge_key(challenge.server_url)
    while True:
        saved = await store.get(key)
        earlier = oauth.Challenge.model_validate_json(saved) if saved else challenge
        scope = " ".join(dict.fromkeys(earlier.scopes + challenge.scopes))
        params = earlier.params | challenge.params | {"scope": scope}
        merged = oauth.Challenge(server_url=challenge.server_url, params=params)
        if await store.compare_and_set(key, saved, merged.model_dump_json(), CHALLENGE_SECONDS):
            return


async def answer_saved_challenge(server: Server, open_url: OpenUrl) -> None:
    """Sign in for what calls were refused since the last login, as well as what was granted before."""
    auth = await off_loop(auth_for, server, open_url)
    if auth is None:
        return
    store, key = await off_loop(_store), _challenge_key(auth.server_url)
    if saved := await store.get(key):
        # Dropped first, so that a scope which the issuer refuses does not spoil every later login.
        await store.compare_and_set(key, saved, None, None)
        await oauth.authorize_in_browser(auth, oauth.Challenge.model_validate_json(saved), open_url=open_url)


def _challenge_key(url: str) -> oauth.StoreKey:
    return oauth.StoreKey(kind="challenge", context=oauth.AuthContext(server_url=url, user_id=USER))


def _store() -> oauth.FileOAuthStore:
    user_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    return oauth.FileOAuthStore(user_dir() / "mcp-auth", encryption_key=None)
