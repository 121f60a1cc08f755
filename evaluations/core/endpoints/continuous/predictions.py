"""The scores and measurements of an analysis set."""

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import get_apparent_predictions
from registry.core.base.array_types import FloatArray
from registry.core.specs.endpoints import Continuous


def get_scores(model: LockedModel) -> FloatArray:
    return get_apparent_predictions(model).predictions.score[0]


def get_values(analysis_set: AnalysisSet) -> FloatArray:
    return analysis_set.patient_table.outcomes[analysis_set.endpoint.name].measurements["value"][analysis_set.rows]


def predicts_value(model: LockedModel) -> bool:
    """Return whether the score of `model` predicts its endpoint, which must be the plan's first continuous one."""
    inputs = model.analysis_set.patient_table.inputs
    signature, specs = inputs.comparator if model.label else inputs.signature, inputs.cohorts[0].spec.endpoints
    first_name = next(name for name in inputs.plan.endpoints if isinstance(specs[name], Continuous))
    return signature is not None and signature.predicts == "value" and model.analysis_set.endpoint.name == first_name
