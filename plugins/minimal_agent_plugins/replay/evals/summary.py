"""The figures and sentences that the table, the HTML report and `--json` share."""

from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

from attrs import asdict, frozen

from .results import Attempt, Report, Status, VariantReport, total_cost
from .stats import PassRate, pass_rate, sign_test


def by_case(variant: VariantReport) -> dict[str, list[Attempt]]:
    """Each case's repeats."""
    cases: dict[str, list[Attempt]] = {}
    for attempt in variant.attempts:
        cases.setdefault(attempt.case, []).append(attempt)
    return cases


def case_rows(report: Report) -> dict[str, list[list[Attempt]]]:
    """For each case, the attempts of each variant."""
    columns = [by_case(variant) for variant in report.variants]
    names = dict.fromkeys(name for column in columns for name in column)
    return {name: [column.get(name, []) for column in columns] for name in names}


def differs(row: list[list[Attempt]]) -> bool:
    """Whether the variants pass a case at different rates."""
    return len({_share(attempts) for attempts in row if attempts}) > 1


def status_of(attempts: Sequence[Attempt]) -> Status:
    """A case passes only if every repeat does."""
    statuses = {each.status for each in attempts}
    if "failed" in statuses:
        return "failed"
    return "error" if "error" in statuses else "passed"


def _share(attempts: Sequence[Attempt]) -> float:
    return fmean(each.passed for each in attempts)


def counted(count: int, noun: str) -> str:
    """For example "1 case" or "2 cases"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Never rounded to 0% or 100% unless it is that."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def dollars(cost: float | None) -> str:
    """An unknown price is not shown as free."""
    return "unknown" if cost is None else f"${cost:,.4f}"


def full_cost(attempts: Sequence[Attempt]) -> float | None:
    """What was paid, and what the reused calls cost when they were recorded. None if a price is unknown."""
    return total_cost([cost for each in attempts for cost in (each.cost_usd, each.reused_usd)])


def latency(attempts: Sequence[Attempt]) -> float | None:
    """The median time, with reused calls at their recorded time. An attempt with an error is left out."""
    seconds = [each.seconds + each.reused_seconds for each in attempts if each.status != "error"]
    return median(seconds) if seconds else None


def label(report: Report, attempt: Attempt) -> str:
    """The case, with the variant if there are several and the repeat if it is not the first."""
    notes = [attempt.variant] if len(report.variants) > 1 else []
    notes += [f"repeat {attempt.repeat}"] if attempt.repeat > 1 else []
    return f"{attempt.case} ({', '.join(notes)})" if notes else attempt.case


@frozen
class Summary:
    """One variant in figures."""

    name: str
    models: list[str]
    tokens: int
    pass_rate: PassRate
    passed: int
    failed: int
    errors: int
    cost_usd: float | None
    full_cost_usd: float | None
    median_seconds: float | None
    calls_made: int
    calls_reused: int

    @property
    def interval(self) -> str:
        """For example "41% to 93%"."""
        return f"{percent(self.pass_rate.low)} to {percent(self.pass_rate.high)}"

    @property
    def facts(self) -> dict[str, str]:
        """The other figures, in words."""
        attempts = f"{self.passed} passed, {self.failed} failed"
        return {
            "attempts": f"{attempts}, {counted(self.errors, 'error')}" if self.errors else attempts,
            "model": ", ".join(self.models) or "none",
            "tokens": f"{self.tokens:,}",
            "cost": dollars(self.full_cost_usd),
            "paid": dollars(self.cost_usd),
            "latency": "not measured" if self.median_seconds is None else f"{self.median_seconds:.1f} s",
            "model calls": f"{self.calls_made:,} made, {self.calls_reused:,} reused",
        }


def summaries(report: Report) -> list[Summary]:
    """One for each variant that has an attempt."""
    return [_summary(variant) for variant in report.variants if variant.attempts]


def _summary(variant: VariantReport) -> Summary:
    attempts = variant.attempts
    statuses = [each.status for each in attempts]
    return Summary(
        name=variant.name,
        models=list(
            dict.fromkeys(name for each in attempts if each.model for name in each.model.split(", "))
        ),
        tokens=sum(each.tokens for each in attempts),
        pass_rate=pass_rate([[each.passed for each in case] for case in by_case(variant).values()]),
        passed=statuses.count("passed"),
        failed=statuses.count("failed"),
        errors=statuses.count("error"),
        cost_usd=variant.cost_usd,
        full_cost_usd=full_cost(attempts),
        median_seconds=latency(attempts),
        calls_made=sum(each.calls_made for each in attempts),
        calls_reused=sum(each.calls_reused for each in attempts),
    )


@frozen
class Comparison:
    """A variant against the first, case by case."""

    variant: str
    baseline: str
    better: list[str]
    worse: list[str]
    same: int
    left_out: int
    """Cases with an error on either side. An outage or a cap says nothing of which is better."""
    p_value: float

    def __str__(self) -> str:
        counts = f"better on {counted(len(self.better), 'case')}, worse on {len(self.worse)}"
        text = f"{self.variant} against {self.baseline}: {counts}, the same on {self.same}."
        if self.better or self.worse:
            verdict = "That is unlikely to be chance" if self.p_value < 0.05 else "That could be chance"
            text += f" {verdict} (p = {self.p_value:.2g})."
        if self.left_out:
            text += f" Not compared, because of errors: {counted(self.left_out, 'case')}."
        return text


def comparisons(report: Report) -> list[Comparison]:
    """Each later variant against the first."""
    return [_comparison(report.variants[0], variant) for variant in report.variants[1:]]


def _comparison(baseline: VariantReport, variant: VariantReport) -> Comparison:
    before, after = by_case(baseline), by_case(variant)
    shared = [name for name in before if name in after]
    changes = {
        name: _share(after[name]) - _share(before[name])
        for name in shared
        if all(each.status != "error" for each in before[name] + after[name])
    }
    better = [name for name, change in changes.items() if change > 0]
    worse = [name for name, change in changes.items() if change < 0]
    return Comparison(
        variant=variant.name,
        baseline=baseline.name,
        better=better,
        worse=worse,
        same=len(changes) - len(better) - len(worse),
        left_out=len(shared) - len(changes),
        p_value=sign_test(len(better), len(worse)),
    )


def as_data(report: Report) -> dict[str, Any]:
    """The stored report with its figures, as `--json` prints it."""
    return {
        "passed": report.passed,
        "summary": [asdict(each) for each in summaries(report)],
        "comparisons": [asdict(each) for each in comparisons(report)],
        **report.model_dump(mode="json"),
    }
