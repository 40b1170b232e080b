"""A report in the terminal."""

from minimal_agent.cli import echo, echo_table, one_line

from .results import Attempt, Report
from .summary import case_rows, comparisons, counted, differs, label, percent, status_of, summaries


def print_report(report: Report) -> None:
    """Print a table of the cases, why each failure failed, and each variant's figures."""
    rows = [
        [one_line(name, 60), *map(_cell, row), "<- differs" if differs(row) else ""]
        for name, row in case_rows(report).items()
    ]
    echo_table(["case", *(variant.name for variant in report.variants), ""], rows)
    for attempts in _failures(report):
        _print_failure(report, attempts)
    if figures := summaries(report):
        echo()
        echo_table(
            ["variant", "pass rate", "95% interval", *figures[0].facts],
            [
                [each.name, percent(each.pass_rate.value), each.interval, *each.facts.values()]
                for each in figures
            ],
        )
    for comparison in comparisons(report):
        echo(f"\n{one_line(str(comparison), 1000)}")


def _cell(attempts: list[Attempt]) -> str:
    if not attempts:
        return "not run"
    status = status_of(attempts)
    text = status if status == "passed" else status.upper()
    if len(attempts) > 1:
        text += f" {sum(each.passed for each in attempts)}/{len(attempts)}"
    if any(each.calls_reused for each in attempts):
        text += " (part reused)" if any(each.calls_made for each in attempts) else " (reused)"
    return text


def _failures(report: Report) -> list[list[Attempt]]:
    """Attempts that one error stopped, such as a missing key, are put together."""
    groups: dict[object, list[Attempt]] = {}
    for number, attempt in enumerate(report.attempts):
        if not attempt.passed:
            was_stopped = attempt.status == "error" and attempt.error
            groups.setdefault(tuple(attempt.problems) if was_stopped else number, []).append(attempt)
    return list(groups.values())


def _print_failure(report: Report, attempts: list[Attempt]) -> None:
    attempt, *others = attempts
    more = f" and {counted(len(others), 'other attempt')}" if others else ""
    color = "red" if attempt.status == "failed" else "yellow"
    echo(f"\n{attempt.status.upper()} {one_line(label(report, attempt), 200)}{more}", fg=color)
    for problem in attempt.problems:
        # One line each, so that a model's text cannot pass for a row, or for a command to the CI system.
        first, *rest = problem.split("\n") if problem == attempt.error else [problem]
        echo(f"  - {one_line(first, 500)}")
        for line in rest[:30]:  # such as an offline miss's diff, behind a bar for the same reason
            echo(f"    | {one_line(line, 500)}")
    if attempt.session_id:
        echo(f"  minimal-agent sessions show {attempt.session_id}", dim=True)
