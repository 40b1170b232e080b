"""The `[rewind]` table."""

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt


class RewindConfig(BaseModel):
    """The `[rewind]` table."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    max_files: PositiveInt = 500_000
    """With more files and folders than this, no snapshot is taken."""
    max_total_mb: PositiveFloat = 2000
    max_file_mb: PositiveFloat = 20
    """A larger file is left out of the snapshot, and alone by a rewind."""
    max_seconds: PositiveFloat = 120
