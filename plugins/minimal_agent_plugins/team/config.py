"""The `[team]` table."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BaseModel, PositiveFloat, PositiveInt, StringConstraints, model_validator

from minimal_agent.config import Narrow

Name = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class TeamConfig(BaseModel, defer_build=True, allow_inf_nan=False):
    topology: Literal["network", "team", "pipeline"] = "network"
    leader: Name = "default"
    members: list[Name] | None = None
    """Everyone, if not given. A pipeline's are in order."""
    max_hops: Annotated[PositiveInt, Narrow()] = 3
    max_children: Annotated[PositiveInt, Narrow()] = 20
    stall_seconds: Annotated[PositiveFloat, Narrow()] = 60

    @model_validator(mode="after")
    def _fits_the_topology(self) -> Self:
        if self.topology == "pipeline" and not self.members:
            raise ValueError("a pipeline needs its members, in order")
        if "leader" in self.model_fields_set and self.topology != "team":
            raise ValueError('a leader needs topology = "team"')
        return self

    def allows(self, sender: str, receiver: str) -> bool:
        if self.topology == "pipeline":
            return (sender, receiver) in pairwise(self.members or ())
        others = {sender, receiver} - ({self.leader} if self.topology == "team" else set())
        if sender == receiver or (self.topology == "team" and len(others) > 1):
            return False
        return self.members is None or others <= set(self.members)
