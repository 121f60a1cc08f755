"""Evaluate simulated studies, apply disclosure control, and inspect the released results."""

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.results import Estimate
from tests.support.unbalanced_studies import make_unbalanced_inputs


def compute_exact_and_released(table, **plan):
    """Return the results of `plan` on the patients in `table`, before and after disclosure control."""
    inputs = make_unbalanced_inputs(table, **plan)
    exact_results = assess(inputs)
    # A lookup caches the exact estimates, so the tests fail if that cache is copied to the released results.
    assert exact_results.find_estimate("auc")
    return exact_results, apply_disclosure_control(exact_results, build_patient_table(inputs), min_cell_size=5)


def compute_released(table, **plan):
    return compute_exact_and_released(table, **plan)[1]


def is_suppressed(estimate):
    key_fields = {name: getattr(estimate, name) for name in ("metric", "where", "subset", "reason")}
    return estimate == Estimate(**key_fields, estimate=None) and estimate.reason.startswith("Withheld")


def list_suppressed_labels(results, metric, field):
    """Return the values of the filter field `field`, such as "site", for which `metric` is suppressed in `results`."""
    estimates = [estimate for estimate in results.estimates if estimate.metric == metric]
    assert estimates
    return {getattr(estimate.where, field) for estimate in estimates if is_suppressed(estimate)}
