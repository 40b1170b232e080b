"""The `[fleet]` table."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator

from minimal_agent.config import NEEDS_TRUST, Config


class FleetConfig(BaseModel):
    """All of it needs trust, since it says where transcripts go and whose ledger counts."""

    model_config = ConfigDict(defer_build=True, str_strip_whitespace=True)

    postgres: Annotated[SecretStr | None, NEEDS_TRUST] = None
    """A libpq URL or connection string."""
    project: Annotated[str | None, Field(pattern=r"^[\w.-]{1,128}$"), NEEDS_TRUST] = None
    """Names these sessions in place of their folder's path, so that they need no folder."""
    temporal: Annotated[str | None, Field(pattern=r"^[^\s/]+:\d+$"), NEEDS_TRUST] = None
    """HOST:PORT. Without it, each process runs its own turns."""
    namespace: Annotated[str, NEEDS_TRUST] = "default"
    task_queue: Annotated[str, NEEDS_TRUST] = "minimal-agent"
    temporal_api_key: Annotated[SecretStr | None, NEEDS_TRUST] = None
    temporal_tls: Annotated[bool, NEEDS_TRUST] = False
    """A key turns it on too."""
    takeover_seconds: Annotated[float, Field(ge=2, le=3600), NEEDS_TRUST] = 10
    """How long a process may be silent before it is presumed dead."""
    drain_seconds: Annotated[float, Field(ge=0, le=86400), NEEDS_TRUST] = 25
    """How long a stopping worker lets its turns go on."""
    turns_per_worker: Annotated[int, Field(ge=1, le=10_000), NEEDS_TRUST] = 100
    connections: Annotated[int, Field(ge=1, le=1000), NEEDS_TRUST] = 8
    """The size of each process's pool."""

    @model_validator(mode="after")
    def _needs_postgres(self) -> Self:
        if self.temporal and not self.postgres:
            raise ValueError("temporal needs postgres too, since workers share sessions through it")
        if self.project and not self.postgres:
            raise ValueError("project needs postgres too, since it names the sessions there")
        return self


def has_postgres(config: Config) -> bool:
    return config.table("fleet", FleetConfig).postgres is not None


def has_temporal(config: Config) -> bool:
    return config.table("fleet", FleetConfig).temporal is not None
