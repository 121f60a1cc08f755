"""Metrics of a continuous endpoint, in one tuple for each family."""

from evaluations.core.metrics.base import Metric

CORRELATION_METRICS = (
    Metric(
        name="pearson_r",
        family="correlation",
        title="Pearson's r",
        scale="correlation",
        definition="The linear correlation of the score with the measurement. With several cohorts, both are centred "
        "within each cohort.",
        interval="Fisher's z",
        source="`cor.test`",
        null=0.0,
    ),
    Metric(
        name="spearman_r",
        family="correlation",
        title="Spearman's r",
        scale="correlation",
        definition="The correlation of the mid-ranks of the score and the measurement. With several cohorts, patients "
        "are ranked within each cohort.",
        interval="Percentile bootstrap",
        source='`cor(method = "spearman")`',
        null=0.0,
    ),
)

AGREEMENT_METRICS = (
    Metric(
        name="r_squared",
        family="agreement",
        title="R²",
        scale="number",
        definition="1 − the sum of squared errors / the total sum of squares, without refitting. It is negative if the "
        "predictions are worse than the mean measurement.",
        interval="Percentile bootstrap",
        null=0.0,
    ),
    Metric(
        name="rmse",
        family="agreement",
        title="Root mean squared error",
        scale="ratio",
        definition="The square root of the mean squared error, in the unit of the measurement.",
        interval="Percentile bootstrap",
        lower_is_better=True,
    ),
    Metric(
        name="mae",
        family="agreement",
        title="Mean absolute error",
        scale="ratio",
        definition="The mean distance between the measurement and the predicted value.",
        interval="Percentile bootstrap",
        lower_is_better=True,
    ),
    Metric(
        name="ccc",
        family="agreement",
        title="Concordance correlation",
        scale="correlation",
        definition="Lin's coefficient: the correlation, reduced by any difference in mean or in variance.",
        interval="Percentile bootstrap",
        source="Lin 1989",
        null=0.0,
    ),
)

CALIBRATION_METRICS = (
    Metric(
        name="mean_error",
        family="calibration",
        title="Mean error",
        scale="number",
        definition="The mean of the measurement minus the predicted value. Its details are Bland and Altman's limits "
        "of agreement: the mean ± 1.96 SD of the errors.",
        interval="Student's t",
        source="`t.test`",
        ideal=0.0,
    ),
)

ADDED_VALUE_METRICS = (
    Metric(
        name="f_test",
        family="added-value",
        title="F test of added value",
        scale="test",
        definition="The F statistic for adding the score to the least-squares regression of a measurement on the "
        "covariates.",
        source="`anova`",
    ),
    Metric(
        name="partial_r",
        family="added-value",
        title="Partial correlation",
        scale="correlation",
        definition="The correlation of the score with a measurement, after both are regressed on the covariates.",
        interval="Fisher's z",
        source="`lm`",
        null=0.0,
    ),
    Metric(
        name="delta_pearson_r",
        family="added-value",
        title="Difference in Pearson's r",
        scale="number",
        definition="The signature's `pearson_r` minus the comparator's, on the same patients.",
        interval="Paired bootstrap",
        null=0.0,
    ),
    Metric(
        name="delta_mae",
        family="added-value",
        title="Difference in mean absolute error",
        scale="number",
        definition="The signature's `mae` minus the comparator's. A negative difference favours the signature.",
        interval="Paired bootstrap",
        null=0.0,
        lower_is_better=True,
    ),
)
