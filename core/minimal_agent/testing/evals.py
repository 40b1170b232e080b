"""The `run_eval` fixture. List this module in `pytest_plugins`. It keeps the user's keys."""

from collections.abc import Callable
from typing import Any

import pytest

from .. import evals


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("minimal-agent")
    group.addoption("--eval-fresh", action="store_true", help="Evals reuse no recorded reply.")
    group.addoption("--eval-offline", action="store_true", help="Evals call no model.")


@pytest.fixture
def run_eval(request: pytest.FixtureRequest) -> Callable[..., evals.Report]:
    """`evaluate_sync`, which also fails the test unless `min_pass_rate` of each variant's attempts pass.

    An attempt that ends in an error always fails the test.
    """

    def run(suite: Any, *variants: Any, min_pass_rate: float = 1.0, **options: Any) -> evals.Report:
        __tracebackhide__ = True
        if not 0 < min_pass_rate <= 1:
            raise ValueError(f"min_pass_rate must be above 0 and at most 1, not {min_pass_rate!r}.")
        for name in ("fresh", "offline"):
            if request.config.getoption(f"--eval-{name}", default=False):
                options[name] = True
        report = evals.evaluate_sync(suite, *variants, **options)
        if not report.reaches(min_pass_rate):
            pytest.fail(_failures(report), pytrace=False)
        return report

    return run


def _failures(report: evals.Report) -> str:
    failed = [attempt for attempt in report.attempts if not attempt.passed]
    lines = [f"{len(failed)} of {len(report.attempts)} attempts did not pass."]
    for attempt in failed:
        session = f", session {attempt.session_id}" if attempt.session_id else ""
        lines.append(
            f"{attempt.case} ({attempt.variant}, repeat {attempt.repeat}{session}): {attempt.status}"
        )
        lines += [f"    {problem}" for problem in attempt.problems]
    # A model's or a command's text must not steer the terminal.
    return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)
