"""The `[code_mode]` table."""

from typing import Annotated

from pydantic import BaseModel, Field, PositiveInt

from minimal_agent.config import Narrow


class CodeModeConfig(BaseModel, extra="forbid"):
    direct: list[str] = [
        "files",
        "shell",
        "memory",
        "install",
        "skill",
        "todo_write",
        "read_result",
        "present*",
    ]
    max_seconds: Annotated[float, Field(gt=0, le=86_400), Narrow(min)] = 30
    max_memory_mb: Annotated[PositiveInt, Narrow(min)] = 128
    max_calls: Annotated[PositiveInt, Narrow(min)] = 500
    max_parallel: Annotated[PositiveInt, Narrow(min)] = 16
    max_output_chars: Annotated[PositiveInt, Narrow(min)] = 20_000
