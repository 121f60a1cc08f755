"""Metrics of the `treatment` family: treatment effects, and their interaction with the signature."""

from evaluations.core.metrics.base import Metric

METRICS = (
    Metric(
        name="treatment_hazard_ratio",
        family="treatment",
        title="Treatment hazard ratio",
        scale="ratio",
        definition="Treated against control, overall and within each group.",
        interval="Wald; under separation, Firth's penalty with profile limits",
        source="`survival::coxph`",
        null=1.0,
    ),
    Metric(
        name="treatment_odds_ratio",
        family="treatment",
        title="Treatment odds ratio",
        scale="ratio",
        definition="Treated against control, overall and within each group.",
        interval="Wald; under separation, Firth's penalty with profile limits",
        source="`glm`",
        null=1.0,
    ),
    Metric(
        name="risk_difference",
        family="treatment",
        title="Risk difference",
        scale="number",
        definition="Risk when treated minus risk in the control arm.",
        interval="The two arms' own intervals, squared and added (Newcombe)",
        null=0.0,
        at_horizon=True,
    ),
    Metric(
        name="interaction",
        family="treatment",
        title="Group × treatment interaction",
        scale="ratio",
        definition="The treatment ratio in the top group over that in the bottom group, from one model with all "
        "groups. The p is the likelihood-ratio test of group × arm.",
        interval="Wald; under separation, Firth's penalty with profile limits",
        source="`survival::coxph`, `glm`",
        null=1.0,
    ),
    Metric(
        name="interaction_per_sd",
        family="treatment",
        title="Score × treatment interaction per SD",
        scale="ratio",
        definition="The interaction of treatment with one standard deviation of the score, which has more power.",
        interval="Wald; under separation, Firth's penalty with profile limits",
        source="`survival::coxph`, `glm`",
        null=1.0,
    ),
    Metric(
        name="qualitative_interaction",
        family="treatment",
        title="Qualitative interaction test",
        scale="test",
        definition="Tests that treatment helps one group and harms another.",
        source="Gail and Simon 1985",
    ),
)
