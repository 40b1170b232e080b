"""The [environment] table."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict

from minimal_agent.config import ADD, NEEDS_TRUST, RelativePath


class EnvironmentConfig(BaseModel):
    """The `[environment]` table."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    pass_env: Annotated[list[str], ADD, NEEDS_TRUST] = []
    """Further variables that commands may see. Patterns such as `MYAPP_*` never pass a secret."""
    sandbox: Annotated[Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"], NEEDS_TRUST] = "auto"
    """What confines commands. If one that is named does not work here, no command runs."""
    sandbox_read: Annotated[list[str], ADD, NEEDS_TRUST] = []
    """Further folders that sandboxed commands may read. Secrets in them stay hidden."""
    unhide: Annotated[list[str], ADD, NEEDS_TRUST, RelativePath()] = []
    """Paths or globs, from the workspace or `~/`, that are ordinary files despite a secret's name."""
