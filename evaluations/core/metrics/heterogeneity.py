"""Metrics of the `heterogeneity` family: differences between sites or subgroups."""

from evaluations.core.metrics.base import Metric

METRICS = (
    Metric(
        name="subgroup_interaction",
        family="heterogeneity",
        title="Score × subgroup interaction",
        scale="ratio",
        definition="The ratio per SD in a covariate's last value over that in its first. The p is the "
        "likelihood-ratio test across all its values.",
        interval="Wald; under separation, Firth's penalty with profile limits",
        source="`survival::coxph`, `glm`",
        null=1.0,
    ),
)
