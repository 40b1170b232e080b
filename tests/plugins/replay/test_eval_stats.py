"""The pass rate's interval, and the comparison of two variants."""

import random
from datetime import UTC, datetime

import pytest

from minimal_agent_plugins.replay.evals.results import Attempt, Report, VariantReport
from minimal_agent_plugins.replay.evals.stats import pass_rate, sign_test
from minimal_agent_plugins.replay.evals.summary import comparisons, percent, summaries


def report_of(**variants):
    """Each variant as a word for each case, with a letter for each repeat."""
    statuses = {"p": "passed", "f": "failed", "e": "error"}
    reports = [VariantReport(name=name) for name in variants]
    for report, cases in zip(reports, variants.values(), strict=True):
        for number, case in enumerate(cases.split()):
            report.attempts += [
                Attempt(case=f"c{number}", variant=report.name, status=statuses[each]) for each in case
            ]
    return Report(suite="s", started_at=datetime.now(UTC), variants=reports)


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize(("passed", "low", "high"), [(0, 0, 0.2775), (8, 0.4902, 0.9433), (10, 0.7225, 1)])
def test_repeats_that_agree_give_wilsons_interval_for_the_cases(passed, low, high, repeats):
    rate = pass_rate([[case < passed] * repeats for case in range(10)])
    assert (rate.value, rate.low, rate.high) == pytest.approx((passed / 10, low, high), abs=1e-4)


def test_repeats_that_disagree_narrow_it_and_a_case_counts_once():
    once, often = pass_rate([[True], [False]] * 10), pass_rate([[True, False] * 5] * 20)
    assert once.low < often.low < 0.5 < often.high < once.high
    assert pass_rate([[True] * 99, [False]]).value == 0.5


@pytest.mark.parametrize("cases", [3, 20])
@pytest.mark.parametrize(("a", "b"), [(0.1, 0.1), (2, 2), (0.9, 0.1)])
def test_the_interval_holds_the_true_rate_about_as_often_as_it_says(cases, a, b):
    chance, held = random.Random(1), 0
    for _ in range(400):
        truths = [chance.betavariate(a, b) for _ in range(cases)]
        rate = pass_rate([[chance.random() < truth for _ in range(8)] for truth in truths])
        held += rate.low <= a / (a + b) <= rate.high
    assert held / 400 >= 0.92


@pytest.mark.parametrize(
    ("better", "worse", "p"), [(0, 0, 1), (5, 0, 1 / 16), (1, 9, 22 / 1024), (900, 900, 1)]
)
def test_the_sign_test_is_exact(better, worse, p):
    assert sign_test(better, worse) == p


def test_variants_are_compared_case_by_case_and_an_error_favours_neither():
    [found] = comparisons(report_of(old="ff pp pf ee pp", new="pf pf fp pp pp"))
    assert (found.better, found.worse, found.same, found.left_out) == (["c0"], ["c1"], 2, 1)
    assert "could be chance" in str(found) and "because of errors: 1 case." in str(found)
    assert "unlikely to be chance" in str(comparisons(report_of(old="f " * 6, new="p " * 6))[0])


def test_figures_do_not_flatter():
    report = report_of(only="p p e")
    live, reused, broken = report.attempts
    live.seconds, live.cost_usd, reused.reused_seconds, reused.reused_usd = 8.0, 1.0, 6.0, 2.0
    [summary] = summaries(report)
    assert (summary.pass_rate.value, summary.median_seconds) == (2 / 3, 7)
    assert (summary.facts["cost"], summary.facts["paid"]) == ("$3.0000", "$1.0000")
    broken.cost_usd = None
    assert summaries(report)[0].facts["cost"] == "unknown"
    assert [percent(each) for each in (0, 0.001, 0.999, 1)] == ["0%", "1%", "99%", "100%"]
