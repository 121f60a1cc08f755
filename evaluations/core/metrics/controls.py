"""Metrics of the `controls` family: checks against batch effects, random signatures and assay noise."""

from evaluations.core.metrics.base import Metric

METRICS = (
    Metric(
        name="within_batch_auc",
        family="controls",
        title="AUC within batches",
        scale="probability",
        definition="The AUC over pairs from one batch.",
        interval="As `auc`",
        null=0.5,
        at_horizon=True,
    ),
    Metric(
        name="within_batch_harrell_c",
        family="controls",
        title="Harrell's C within batches",
        scale="probability",
        definition="Harrell's C over pairs from one batch.",
        interval="As `harrell_c`",
        source="`survival::concordance` with `strata`",
        null=0.5,
    ),
    Metric(
        name="random_signatures",
        family="controls",
        title="Comparison with random signatures",
        scale="test",
        definition="The score test χ² of the first principal component of the signature's features, ranked among "
        "those of 1,000 random feature sets of the same size: p = (b + 1)/1,001.",
        source="Venet et al. 2011",
    ),
    Metric(
        name="replicate_icc",
        family="controls",
        title="Replicate intraclass correlation",
        scale="number",
        definition="The one-way intraclass correlation of the score, among patients with several specimens.",
        interval="From the F distribution",
        source="`aov`",
    ),
    Metric(
        name="replicate_agreement",
        family="controls",
        title="Replicate agreement",
        scale="probability",
        definition="The proportion of patients with several specimens whose specimens are all in one group.",
        interval="Wilson",
    ),
)
