"""The `[local]` table."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from minimal_agent.config import NEEDS_TRUST


class LocalConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    cache_dir: Annotated[Path | None, NEEDS_TRUST] = None
    """Where models are kept. By default, a folder in the Hugging Face cache."""
    context_window: int | None = Field(default=None, ge=256, le=2**24)
    threads: int | None = Field(default=None, ge=1, le=512)
    """By default, the physical cores that this process may use."""
    gpu_layers: int | None = Field(default=None, ge=0, le=10_000)
    """By default, as many as fit."""
