from minimal_agent_plugins.replay.evals.cases import Case as Case, Suite as Suite, load_suite as load_suite
from minimal_agent_plugins.replay.evals.checks import Outcome as Outcome
from minimal_agent_plugins.replay.evals.junit import junit_report as junit_report
from minimal_agent_plugins.replay.evals.page import html_report as html_report
from minimal_agent_plugins.replay.evals.results import (
    Attempt as Attempt,
    Report as Report,
    VariantReport as VariantReport,
    Verdict as Verdict,
)
from minimal_agent_plugins.replay.evals.runner import (
    EvalOptions as EvalOptions,
    evaluate as evaluate,
    evaluate_sync as evaluate_sync,
)
from minimal_agent_plugins.replay.evals.table import print_report as print_report
from minimal_agent_plugins.replay.evals.variants import Variant as Variant
