"""A report as one HTML file, which has no script and loads nothing."""

from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from ..redaction import Redactor
from .markup import add
from .results import Attempt, Report
from .summary import (
    Summary,
    case_rows,
    comparisons,
    counted,
    differs,
    dollars,
    full_cost,
    label,
    latency,
    percent,
    summaries,
)
from .transcript import add_transcript

_MARKS = {"passed": "✓", "failed": "✗", "error": "!"}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_METHOD = (
    "Each case counts once in a pass rate, however often it was repeated, and an error is no pass. "
    "Cost and median latency count a reused call as it was recorded. Paid leaves it out."
)


def html_report(report: Report, *, redact: bool = True) -> str:
    """A page with the figures, the cases, the failures and each session's conversation. Reads the disk.

    Known and key-shaped secrets are replaced, unless `redact` is false.
    """
    redactor = Redactor() if redact else None
    report = redactor.within(report) if redactor else report
    root = Element("html", lang="en")
    head = add(root, "head")
    add(head, "meta", charset="utf-8")
    add(head, "meta", http_equiv="Content-Security-Policy", content=_POLICY)
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", f"{report.suite}: eval report")
    add(head, "style", files(__package__).joinpath("report.css").read_text(encoding="utf-8"))
    _Page(report, redactor).add_to(add(root, "body"))
    return f"<!doctype html>\n{tostring(root, encoding='unicode', method='html')}\n"


class _Page:
    def __init__(self, report: Report, redactor: Redactor | None) -> None:
        self.report, self.redactor = report, redactor
        self.rows = case_rows(report)
        self.numbers = {id(attempt): number for number, attempt in enumerate(report.attempts, 1)}

    def add_to(self, body: Element) -> None:
        report, main = self.report, add(body, "main")
        add(main, "h1", report.suite)
        about = [
            counted(len(self.rows), "case"),
            counted(len(report.attempts), "attempt"),
            f"{report.started_at:%Y-%m-%d %H:%M %Z}",
            f"took {report.seconds:,.1f} s",
        ]
        add(main, "p", " · ".join(about), "dim")
        cards = add(main, "div", css="variants")
        for summary in summaries(report):
            _add_card(cards, summary)
        for comparison in comparisons(report):
            add(main, "p", comparison, "card")
        add(main, "p", _METHOD, "dim")
        self._add_cases(main)
        self._add_failures(main)
        for attempt in report.attempts:
            self._add_session(body, attempt)
        if self.redactor and self.redactor.count:
            secrets = counted(self.redactor.count, "secret")
            add(main, "p", f"Redacted {secrets}. --no-redact keeps the exact text.", "dim")

    def _add_cases(self, main: Element) -> None:
        add(main, "h2", "Cases")
        order = " Cases on which the variants differ come first." if len(self.report.variants) > 1 else ""
        add(main, "p", f"✓ passed, ✗ failed, ! error. Each mark opens its session.{order}", "dim")
        table = add(add(main, "div", css="card grid"), "table")
        header = add(add(table, "thead"), "tr")
        for name in ["Case", *(variant.name for variant in self.report.variants)]:
            add(header, "th", name, scope="col")
        body = add(table, "tbody")
        for name, row in sorted(self.rows.items(), key=lambda item: not differs(item[1])):
            line = add(body, "tr", css="differs" if differs(row) else "")
            add(line, "th", name, scope="row")
            for attempts in row:
                cell = add(line, "td")
                for each in attempts:
                    number, title = self.numbers[id(each)], f"{label(self.report, each)}: {each.status}"
                    link = {"id": f"mark-{number}", "href": f"#session-{number}"}
                    add(cell, "a", _MARKS[each.status], f"mark {each.status}", title=title, **link)
                add(cell, "span", _spent(attempts), "dim")

    def _add_failures(self, main: Element) -> None:
        if not self.report.passed:
            add(main, "h2", "What went wrong")
        for name, row in self.rows.items():
            failures = [each for attempts in row for each in attempts if not each.passed]
            if not failures:
                continue
            card = add(main, "div", css="card")
            add(card, "h3", name)
            for attempt in failures:
                reason = add(card, "div", css="reason")
                head = add(reason, "div", css="head")
                add(head, "span", attempt.status, f"mark {attempt.status}")
                add(head, "span", f"{attempt.variant}, repeat {attempt.repeat}", "dim")
                add(head, "a", "Open the session", href=f"#session-{self.numbers[id(attempt)]}")
                add(reason, "pre", "\n".join(attempt.problems))

    def _add_session(self, body: Element, attempt: Attempt) -> None:
        number = self.numbers[id(attempt)]
        section = add(body, "section", css="session", id=f"session-{number}")
        head = add(section, "div", css="head")
        add(head, "h1", label(self.report, attempt))
        add(head, "span", attempt.status, f"mark {attempt.status}")
        add(head, "a", "Back to the report", href=f"#mark-{number}")
        facts = {
            "model": attempt.model,
            "paid": f"{dollars(attempt.cost_usd)}, {counted(attempt.tokens, 'token')}",
            "latency": f"{attempt.seconds + attempt.reused_seconds:.1f} s",
            "model calls": f"{attempt.calls_made} made, {attempt.calls_reused} reused",
            "resumed": "Finished by an earlier eval that was interrupted" if attempt.resumed else None,
            "whole record": attempt.session_id and f"minimal-agent sessions show {attempt.session_id}",
        }
        _add_facts(add(section, "div", css="card"), facts)
        add(section, "h2", "Checks")
        checks = add(section, "div", css="card")
        if attempt.error:
            add(checks, "pre", attempt.error)
        for verdict in attempt.verdicts:
            line = add(checks, "p")
            add(line, "span", f"{_MARKS[verdict.status]} {verdict.check}", f"mark {verdict.status}")
            add(line, "code", verdict.detail)
        add(section, "h2", "Conversation")
        conversation = add(section, "div", css="card")
        if attempt.session_dir:
            add_transcript(conversation, attempt.session_dir, self.redactor)
        else:
            _add_facts(conversation, {"task": attempt.task, "answer": attempt.text})


def _add_card(parent: Element, summary: Summary) -> None:
    rate, card = summary.pass_rate, add(parent, "div", css="card")
    add(card, "h3", summary.name)
    add(card, "span", percent(rate.value), "rate")
    add(card, "span", "pass rate", "dim")
    scale = add(card, "div", css="scale", aria_hidden="true")
    add(scale, "div", css="band", style=f"left: {rate.low:.1%}; width: {rate.high - rate.low:.1%}")
    add(scale, "div", css="point", style=f"left: {rate.value:.1%}")
    _add_facts(card, {"95% interval": summary.interval, **summary.facts})


def _add_facts(parent: Element, facts: dict[str, str | None]) -> None:
    terms = add(parent, "dl")
    for name, value in facts.items():
        if value:
            add(terms, "dt", name.capitalize())
            add(terms, "dd", value)


def _spent(attempts: list[Attempt]) -> str:
    """A case's median time, what its repeats cost together, and how much was reused."""
    seconds, cost = latency(attempts), full_cost(attempts)
    made, reused = sum(each.calls_made for each in attempts), sum(each.calls_reused for each in attempts)
    parts = [] if seconds is None else [f"{seconds:.1f} s"]
    if cost:
        parts.append(dollars(cost))
    if reused:
        parts.append(f"{reused} of {made + reused} calls reused" if made else "reused")
    return " · ".join(parts)
