"""Metrics of the `discrimination` family: how well the score separates patients with and without the event."""

from evaluations.core.metrics.base import Metric

METRICS = (
    Metric(
        name="auc",
        family="discrimination",
        title="AUC",
        scale="probability",
        definition="The probability that a patient with the event scores higher than one without; ties count half. "
        "For a time-to-event endpoint it is cumulative/dynamic at the horizon, and a competing event is a "
        "control.",
        interval="Binary: DeLong's variance on the logit scale. Time-to-event: the bootstrap's, on that scale",
        source="`pROC::var`, `riskRegression::Score`",
        null=0.5,
        at_horizon=True,
    ),
    Metric(
        name="harrell_c",
        family="discrimination",
        title="Harrell's C",
        scale="probability",
        definition="Among pairs whose order of events is known, the proportion in which the earlier event has the "
        "higher score. With competing events it is Wolbers's concordance.",
        interval="Infinitesimal jackknife on the logit scale",
        source="`survival::concordance(reverse = TRUE)`",
        null=0.5,
    ),
    Metric(
        name="uno_c",
        family="discrimination",
        title="Uno's C",
        scale="probability",
        definition="Harrell's C with each pair weighted by 1/G(T−)², so that it does not depend on the pattern of "
        "censoring.",
        interval="Bootstrap standard error on the logit scale",
        source='`survival::concordance(timewt = "n/G2")`',
        null=0.5,
    ),
    Metric(
        name="within_set_concordance",
        family="discrimination",
        title="Within-set concordance",
        scale="probability",
        definition="For matched sets, the proportion of pairs of a case and one of its own controls in which the case "
        "has the higher score. It excludes what the matching factors predict, so it is usually below a cohort's C.",
        interval="Jackknife of the matched sets on the logit scale",
        source="`survival::concordance(case ~ score + strata(set))`",
        null=0.5,
    ),
    Metric(
        name="discrimination_slope",
        family="discrimination",
        title="Discrimination slope",
        scale="number",
        definition="Mean predicted risk in patients with the event, minus that in patients without.",
        interval="Percentile bootstrap",
        null=0.0,
        at_horizon=True,
    ),
)
