"""The [webhook] table. All of it needs trust."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, HttpUrl, SecretStr

from minimal_agent.config import NEEDS_TRUST


class WebhookConfig(BaseModel):
    url: Annotated[HttpUrl | None, NEEDS_TRUST] = Field(default=None, repr=False)
    secret: Annotated[SecretStr | None, NEEDS_TRUST] = None
    on: Annotated[tuple[Literal["end", "wait"], ...], NEEDS_TRUST] = ("end", "wait")
    include_content: Annotated[bool, NEEDS_TRUST] = False
    exit_wait: Annotated[float, Field(ge=0, le=60), NEEDS_TRUST] = 1
