"""What an eval found: each attempt, and the report that gathers them."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

Status = Literal["passed", "failed", "error"]


class Verdict(BaseModel):
    """What one check made of an attempt."""

    check: str
    status: Status
    detail: str = ""


class Attempt(BaseModel):
    """One run of one case by one variant."""

    case: str
    variant: str
    repeat: int = 1
    """Counted from 1."""
    status: Status
    """An "error" says nothing of the agent's answer: the run or a check broke, or a limit was reached."""
    verdicts: list[Verdict] = []
    error: str | None = None
    """Why the run gave no answer to check."""
    task: str = ""
    text: str = ""
    """The agent's last reply."""
    model: str | None = None
    """The one that its session's calls went to. Several, as with a fallback, are joined by commas."""
    unpermitted: list[str] = []
    """The tools whose calls were refused for want of a permission."""
    cost_usd: float | None = 0.0
    """What was paid, judges included. None if a price is unknown."""
    tokens: int = 0
    seconds: float = 0.0
    """How long the agent ran, without the checks."""
    session_id: str | None = None
    session_dir: str | None = None
    judge_session_ids: list[str] = []
    calls_made: int = 0
    calls_reused: int = 0
    reused_usd: float | None = 0.0
    """What the reused calls cost when they were recorded."""
    reused_seconds: float = 0.0
    """How long the agent's reused calls took then. `seconds` does not have it."""
    resumed: bool = False
    """Whether it was finished by an earlier eval that was interrupted."""

    @property
    def passed(self) -> bool:
        """Whether every check passed."""
        return self.status == "passed"

    @property
    def problems(self) -> list[str]:
        """Why it did not pass, in a line for each cause."""
        failed = [f"{each.check}: {each.detail}" for each in self.verdicts if each.status != "passed"]
        problems = [self.error, *failed] if self.error else failed
        if problems:
            problems += [
                f"{tool} needs permission, so it was refused. To let it run, pass --allow {tool}."
                for tool in self.unpermitted
            ]
        return problems


class VariantReport(BaseModel):
    """One variant's attempts, in the order of the cases."""

    name: str
    attempts: list[Attempt] = []

    @property
    def pass_rate(self) -> float:
        """The share of the attempts that passed, from 0 to 1."""
        return sum(each.passed for each in self.attempts) / len(self.attempts) if self.attempts else 0.0

    @property
    def cost_usd(self) -> float | None:
        """None if a price is unknown."""
        return total_cost([each.cost_usd for each in self.attempts])


class Report(BaseModel):
    """The result of an eval. `model_dump_json` stores it, and `model_validate_json` reads it back."""

    suite: str
    started_at: datetime
    seconds: float = 0.0
    variants: list[VariantReport] = []

    @property
    def attempts(self) -> list[Attempt]:
        """Those of all variants."""
        return [attempt for variant in self.variants for attempt in variant.attempts]

    @property
    def passed(self) -> bool:
        """Whether every attempt passed."""
        return all(each.passed for each in self.attempts)

    def reaches(self, pass_rate: float) -> bool:
        """Whether this share of each variant's attempts passed, and none had an error."""
        has_error = any(each.status == "error" for each in self.attempts)
        return not has_error and all(each.pass_rate >= pass_rate for each in self.variants)

    @property
    def cost_usd(self) -> float | None:
        """None if a price is unknown."""
        return total_cost([each.cost_usd for each in self.attempts])


def total_cost(costs: list[float | None]) -> float | None:
    """None if any is unknown."""
    return None if None in costs else sum(each or 0.0 for each in costs)
