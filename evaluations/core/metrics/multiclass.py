"""Metrics of a multi-class endpoint, in one tuple for each family."""

from evaluations.core.metrics.base import Metric

DISCRIMINATION_METRICS = (
    Metric(
        name="pdi",
        family="discrimination",
        title="Polytomous discrimination index",
        scale="probability",
        definition="In a set of one patient from each class, the probability that a class's own patient has the "
        "highest predicted probability of that class. Ties are shared. Chance gives 1 / the number of classes.",
        interval="Percentile bootstrap",
        source="Van Calster et al. 2012",
    ),
)

DECISION_METRICS = (
    Metric(
        name="balanced_accuracy",
        family="decisions",
        title="Balanced accuracy",
        scale="probability",
        definition="The mean of the classes' sensitivities. It needs a patient of every class.",
        interval="Percentile bootstrap",
    ),
    Metric(
        name="kappa",
        family="decisions",
        title="Cohen's kappa",
        scale="correlation",
        definition="The agreement of the predicted and observed classes beyond chance, without weights.",
        interval="Percentile bootstrap",
        source="Cohen 1960",
        null=0.0,
    ),
)

ADDED_VALUE_METRICS = (
    Metric(
        name="delta_accuracy",
        family="added-value",
        title="Difference in accuracy",
        scale="number",
        definition="For a multi-class endpoint, the signature's `accuracy` minus the comparator's, on the same "
        "patients.",
        interval="Paired bootstrap",
        null=0.0,
    ),
    Metric(
        name="delta_kappa",
        family="added-value",
        title="Difference in kappa",
        scale="number",
        definition="The signature's `kappa` minus the comparator's, on the same patients.",
        interval="Paired bootstrap",
        null=0.0,
    ),
)
