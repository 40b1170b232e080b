"""The `[container]` table."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from minimal_agent.config import NEEDS_TRUST, Config


class ContainerConfig(BaseModel):
    model_config = ConfigDict(defer_build=True, str_strip_whitespace=True)

    image: Annotated[str | None, Field(pattern=r"^\w\S*$"), NEEDS_TRUST] = None
    engine: Annotated[str | None, NEEDS_TRUST] = None
    """A program's name or path. By default podman, else docker."""
    run_flags: Annotated[list[str], NEEDS_TRUST] = []
    """Given to the engine's `run`, after our own."""


def has_image(config: Config) -> bool:
    return config.table("container", ContainerConfig).image is not None
