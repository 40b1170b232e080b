"""A report as JUnit XML, which CI systems read."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, indent, tostring

from ..redaction import Redactor
from .markup import add
from .results import Attempt, Report
from .summary import by_case, dollars


def junit_report(report: Report, *, redact: bool = True) -> str:
    """JUnit XML, with a test suite for each variant and a test case for each attempt.

    Known and key-shaped secrets are replaced, unless `redact` is false.
    """
    report = Redactor().within(report) if redact else report
    root = Element("testsuites", _counts(report.attempts), time=f"{report.seconds:.3f}")
    for variant in report.variants:
        name = f"{report.suite}.{variant.name}"
        seconds = sum(each.seconds for each in variant.attempts)
        started = report.started_at.isoformat(timespec="seconds")
        suite = add(root, "testsuite", name=name, time=f"{seconds:.3f}", timestamp=started)
        suite.attrib.update(_counts(variant.attempts))
        for case, attempts in by_case(variant).items():
            for attempt in attempts:
                title = f"{case}[{attempt.repeat}]" if len(attempts) > 1 else case
                test = add(suite, "testcase", name=title, classname=name, time=f"{attempt.seconds:.3f}")
                _add_result(test, attempt)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _counts(attempts: Sequence[Attempt]) -> dict[str, str]:
    statuses = [each.status for each in attempts]
    return {
        "tests": str(len(statuses)),
        "failures": str(statuses.count("failed")),
        "errors": str(statuses.count("error")),
    }


def _add_result(test: Element, attempt: Attempt) -> None:
    if not attempt.passed:
        tag = "failure" if attempt.status == "failed" else "error"
        add(test, tag, "\n".join(attempt.problems), message=next(iter(attempt.problems), attempt.status))
    lines = [
        f"session: {attempt.session_id or 'none'}",
        f"paid: {dollars(attempt.cost_usd)}",
        f"model calls: {attempt.calls_made} made, {attempt.calls_reused} reused",
    ]
    add(test, "system-out", "\n".join(lines))
