"""The `[hooks]` table."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, PositiveInt, model_validator

from minimal_agent.config import ADD, NEEDS_TRUST, Narrow

NAME = r"^[\w.:-]+( [\w.:-]+)*$"


class HooksConfig(BaseModel, defer_build=True):
    rules: Annotated[list[Any], ADD] = []
    """Checked a layer at a time, so that an error names its own file."""
    max_turns: Annotated[PositiveInt, Narrow(min)] = 25
    """Hook-driven turns since the last human one."""
    model_rules: Annotated[bool, NEEDS_TRUST] = False
    """Whether the model may add rules to its own session."""


class OwnRule(BaseModel, extra="forbid", defer_build=True):
    """A rule that stays within its session."""

    on: str
    name: str | None = Field(None, pattern=NAME, max_length=64)
    match: dict[str, Any] = {}
    when: str | None = None
    push: str | None = Field(None, min_length=1)
    wake: bool = True
    exec: list[str] | None = Field(None, min_length=1)
    capture: bool = False
    timeout: float = Field(60, gt=0, le=3600)
    pipeline: str | None = None

    @model_validator(mode="after")
    def _has_one_action(self) -> Self:
        if sum(action is not None for action in (self.push, self.exec, self.pipeline)) != 1:
            raise ValueError("give exactly one of push, exec and pipeline")
        if self.exec and (not self.exec[0].strip() or any("\0" in word for word in self.exec)):
            raise ValueError("exec must start with a program's name, and hold no NUL")
        if self.capture and not self.exec:
            raise ValueError("capture goes only with exec")
        return self


class RuleConfig(OwnRule):
    session: str | None = None
    """The id of the session to push to, if it is another."""

    @model_validator(mode="after")
    def _has_something_to_send(self) -> Self:
        if self.session and not (self.push or self.capture):
            raise ValueError("session goes only with push or capture")
        return self


class LayerRules(BaseModel, extra="allow", defer_build=True):
    rules: list[RuleConfig] = []
