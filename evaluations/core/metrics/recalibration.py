"""Metrics of the `recalibration` family: the parameters that a plan's `recalibrate` fits."""

from evaluations.core.metrics.base import Metric

METRICS = (
    Metric(
        name="recalibration_intercept",
        family="recalibration",
        title="Recalibrated intercept",
        scale="number",
        definition="For a binary endpoint, the intercept of a logistic model of the signature's linear predictor.",
        interval="Percentile bootstrap",
        source="`glm`",
        claim="none",
        at_horizon=True,
    ),
    Metric(
        name="recalibration_baseline_survival",
        family="recalibration",
        title="Recalibrated baseline survival",
        scale="probability",
        definition="For a time-to-event endpoint, 1 − the recalibrated risk at a linear predictor of 0.",
        interval="Percentile bootstrap",
        source="`survival::survfit.coxph`",
        claim="none",
        at_horizon=True,
    ),
    Metric(
        name="recalibration_slope",
        family="recalibration",
        title="Recalibrated slope",
        scale="number",
        definition="The coefficient of the signature's linear predictor in that model.",
        interval="Percentile bootstrap",
        source="`glm`, `survival::coxph`",
        claim="none",
        at_horizon=True,
    ),
)
