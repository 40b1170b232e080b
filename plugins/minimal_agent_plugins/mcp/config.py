"""The `[mcp]` table."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, ValidationError, model_validator

from minimal_agent import ConfigError
from minimal_agent.config import AFRESH, NEEDS_TRUST


class OAuthClient(BaseModel, coerce_numbers_to_str=True, defer_build=True):
    issuer: str | None = None
    client_id: str | None = None
    client_secret: str | None = Field(default=None, repr=False)
    client_metadata_url: str | None = None
    redirect_uri: str | None = None
    scopes: list[str] | None = None

    @model_validator(mode="after")
    def _secret_has_a_client(self) -> Self:
        if self.client_secret and not self.client_id:
            raise ValueError("a client_secret needs its client_id")
        return self


class Server(BaseModel, coerce_numbers_to_str=True, defer_build=True):
    command: Annotated[list[str], AFRESH] = []
    env: dict[str, str] = Field(default={}, repr=False)
    cwd: str | None = None
    url: Annotated[str | None, AFRESH] = None
    transport: Literal["auto", "sse"] = "auto"
    headers: dict[str, str] = Field(default={}, repr=False)
    oauth: OAuthClient | None = None
    subscribe: list[str] = []
    allow_flagged: list[str] = []
    timeout: PositiveFloat = 120
    connect_timeout: PositiveFloat = 30
    enabled: bool = True
    required: bool = False

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if self.enabled and bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        if self.url and not re.match(r"https?://[^/\s]", self.url, re.IGNORECASE):
            raise ValueError("the url must start with http:// or https://")
        return self

    @property
    def target(self) -> str:
        """What to show of it. Arguments, and the rest of an address, may hold a key."""
        if self.url:
            parts = urlsplit(self.url)
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        return shlex.join(self.command[:1])

    def folder(self, workspace: Path | None) -> Path:
        return (workspace or Path.cwd()) / Path(self.cwd or "").expanduser()

    def program(self, workspace: Path | None) -> str:
        """The full path of what `command` starts. It looks at the disk."""
        name, folder = os.fspath(Path(self.command[0]).expanduser()), self.folder(workspace)
        if not folder.is_dir():
            raise ConfigError(f"its folder {folder} does not exist")
        found = shutil.which(folder / name if os.sep in self.command[0] else name, path=self.env.get("PATH"))
        if found is None:
            raise ConfigError(f"the program {self.command[0]!r} was not found")
        return os.fspath(found)


class LiteralServer(Server):
    """One that another program hands over, ready to use."""

    def __repr__(self) -> str:
        # Agents share a runtime when their settings print alike, and a server prints none of its secrets.
        return f"Server({hashlib.sha256(ascii(self.model_dump()).encode()).hexdigest()})"


class McpConfig(BaseModel, defer_build=True):
    needs_trust: ClassVar[bool] = False
    """The secrets are all under `servers`."""

    servers: Annotated[dict[str, Server], NEEDS_TRUST] = {}
    manage: Annotated[bool, NEEDS_TRUST] = False
    wait: NonNegativeFloat = 15


def parse_server(values: Mapping[str, Any], error_prefix: str = "") -> Server:
    try:
        return Server.model_validate(values)
    except ValidationError as error:
        # Without the values, which may be keys.
        causes = (
            " ".join([*map(str, e["loc"]), e["msg"].removeprefix("Value error, ")]) for e in error.errors()
        )
        raise ConfigError(f"{error_prefix}{'; '.join(causes)}.") from None
