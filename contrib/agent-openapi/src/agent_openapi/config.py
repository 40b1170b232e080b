"""The [openapi] table. All of it needs trust."""

from pathlib import Path
from typing import Annotated, ClassVar
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, SecretStr, field_validator

from minimal_agent.config import AFRESH, RelativePath
from minimal_agent.tools import BridgeEntry


def _from_folder(document: str, folder: str) -> str:
    return document if "://" in document else str(Path(folder, Path(document.strip()).expanduser()))


class Api(BridgeEntry):
    document: Annotated[str, AFRESH, RelativePath(_from_folder)] = Field(description="Its path or URL")
    base_url: Annotated[str | None, AFRESH] = Field(default=None, description="Where requests go")
    credentials: dict[str, SecretStr] = Field(default={}, description="A secret for each security scheme")
    headers: dict[str, SecretStr] = Field(default={}, description="Sent with every request")
    read_only: list[str] = Field(default=["GET *", "HEAD *"], description="The operations that do not ask")
    timeout: PositiveFloat = Field(default=30, description="Seconds for one call")
    max_response_bytes: PositiveInt = Field(default=2**20, description="How much of a response is read")
    allow_slashes: bool = Field(default=False, description="Whether a path argument may hold a slash")

    @field_validator("document", "base_url")
    @classmethod
    def _has_no_password(cls, address: str) -> str:
        if urlsplit(address.strip()).username is not None:
            raise ValueError("put the user and password in `credentials` or `headers`, not in the URL")
        return address.strip()

    @field_validator("base_url")
    @classmethod
    def _is_plain_url(cls, address: str) -> str:
        parts = urlsplit(address)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
            raise ValueError("write it as https://HOST/PATH, with no query")
        return address

    @field_validator("credentials", "headers")
    @classmethod
    def _are_lines(cls, secrets: dict[str, SecretStr]) -> dict[str, SecretStr]:
        values = {name: secret.get_secret_value().strip() for name, secret in secrets.items()}
        for name, value in values.items():
            if not value or not value.isprintable():
                raise ValueError(f"{name} must be one line of text, and not empty")
        return {name: SecretStr(value) for name, value in values.items()}


class OpenApiConfig(BaseModel):
    needs_trust: ClassVar[bool] = True

    tools: dict[str, Api] = Field(default={}, description="An entry for each API")
