"""The [sqlite] table."""

from typing import Annotated

from pydantic import BaseModel, Field, PositiveInt

from minimal_agent.config import Narrow, RelativePath


class SqliteConfig(BaseModel):
    databases: Annotated[dict[str, str], RelativePath()] = Field(default_factory=dict)
    timeout: Annotated[float, Field(gt=0, le=86_400), Narrow()] = 10
    max_rows: Annotated[PositiveInt, Narrow()] = 200
    max_bytes: Annotated[PositiveInt, Narrow()] = 20_000
