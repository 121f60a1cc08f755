"""Metrics of the `decisions` family: classification at a threshold, and its clinical utility."""

from evaluations.core.metrics.base import Metric

METRICS = (
    Metric(
        name="net_benefit",
        family="decisions",
        title="Net benefit",
        scale="number",
        definition="True positives minus false positives times the threshold's odds, per patient. Positive is risk ≥ "
        "threshold; with censoring, the risk among positives is Kaplan–Meier or Aalen–Johansen.",
        interval="Percentile bootstrap",
        null=0.0,
        at_horizon=True,
    ),
    Metric(
        name="sensitivity",
        family="decisions",
        title="Sensitivity",
        scale="probability",
        definition="The proportion of patients with the event who are positive: in the upper of two groups, or at or "
        "above a threshold.",
        interval="Wilson; with censoring, on the effective number of patients",
        source="`prop.test(correct = FALSE)`",
        at_horizon=True,
    ),
    Metric(
        name="specificity",
        family="decisions",
        title="Specificity",
        scale="probability",
        definition="The proportion of patients without the event who are negative.",
        interval="Wilson; with censoring, on the effective number of patients",
        at_horizon=True,
    ),
    Metric(
        name="ppv",
        family="decisions",
        title="Positive predictive value",
        scale="probability",
        definition="The proportion of positives who have the event.",
        interval="Wilson; with censoring, on the effective number of patients. Case-control: Mercaldo's",
        at_horizon=True,
    ),
    Metric(
        name="npv",
        family="decisions",
        title="Negative predictive value",
        scale="probability",
        definition="The proportion of negatives who do not have the event.",
        interval="Wilson; with censoring, on the effective number of patients. Case-control: Mercaldo's",
        at_horizon=True,
    ),
    Metric(
        name="accuracy",
        family="decisions",
        title="Accuracy",
        scale="probability",
        definition="The proportion of patients who are classified correctly.",
        interval="Wilson; with censoring, on the effective number of patients",
        at_horizon=True,
    ),
)
