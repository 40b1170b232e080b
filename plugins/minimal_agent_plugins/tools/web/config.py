"""The `[web]` table."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, IPvAnyNetwork

from minimal_agent.config import ADD, NEEDS_TRUST, Narrow

TAVILY_HOST = "api.tavily.com"


class WebConfig(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    allow_private: Annotated[list[IPvAnyNetwork], ADD, NEEDS_TRUST] = Field(default_factory=list)
    ca_bundle: Annotated[Path | None, NEEDS_TRUST] = None
    proxy: Annotated[HttpUrl | None, NEEDS_TRUST] = Field(None, repr=False)
    tavily_url: Annotated[HttpUrl, NEEDS_TRUST] = HttpUrl(f"https://{TAVILY_HOST}")
    timeout_seconds: Annotated[float, Narrow()] = Field(30, gt=0)
