"""The `[a2a]` table."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, StringConstraints, field_validator

from minimal_agent.config import NEEDS_TRUST


class Remote(BaseModel):
    model_config = ConfigDict(defer_build=True)

    url: HttpUrl
    token: Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[!-~]+$")] | None = Field(
        None, repr=False
    )
    description: str = ""

    @field_validator("url")
    @classmethod
    def _holds_no_secret(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password or url.query:
            raise ValueError("errors show the address, so it takes no password or query. Use token")
        return url


class A2AConfig(BaseModel):
    model_config = ConfigDict(defer_build=True)

    agents: Annotated[dict[str, Remote], NEEDS_TRUST] = Field(default_factory=dict)
