"""Factories for in-memory studies of a continuous or a multi-class endpoint.

They extend `tests.support.input_factories`. The outcome is the column `value`, or `observed` (a class index). A
multi-class signature's probabilities are `p0`, `p1`, ..., and its comparator's are `old_p0`, `old_p1`, ...
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from registry.core.cohorts.cohort import MISSING, NO_EVENT, Outcome
from registry.core.specs.endpoints import Continuous, Multiclass
from registry.core.specs.signature import Signature
from tests.support.input_factories import make_hypothesis, make_inputs

ERROR_DISTRIBUTIONS = {
    "normal": lambda rng, age: rng.normal(size=len(age)),
    "exponential": lambda rng, age: rng.exponential(size=len(age)) - 1,
    "log-normal": lambda rng, age: (rng.lognormal(0, 0.75, len(age)) - 1.325) / 1.151,
    "heteroscedastic": lambda rng, age: rng.normal(size=len(age)) * np.exp(0.4 * age - 0.16),
}
"""Functions that draw errors with a mean of 0 and an SD of 1, given each patient's standardised `age`."""


def build_outcome(columns):
    name, column = ("value", "value") if "value" in columns else ("class_index", "observed")
    measurements = np.asarray(columns[column], dtype=float)
    return Outcome(np.where(np.isnan(measurements), MISSING, NO_EVENT), **{name: measurements})


def _build_class_signature(class_count, prefix):
    steps = [
        {"name": f"step{index}", "kind": "formula", "formula": f"{prefix}p{index}"} for index in range(class_count)
    ]
    probabilities = {"kind": "probability", "from": {f"c{index}": f"step{index}" for index in range(class_count)}}
    return Signature.model_validate(
        {
            "name": f"{prefix}classifier",
            "purpose": "diagnostic",
            "population": "Anyone",
            "steps": steps,
            "class_probabilities": probabilities,
        }
    )


def make_eventless_inputs(frame, **options):
    """Return the study of `frame`. `options` are those of `make_inputs`."""
    frame = pd.DataFrame(frame)
    default_metric = "pearson_r" if "value" in frame else "kappa"
    options = {"hypotheses": [make_hypothesis(default_metric, above=0)]} | options
    predictors = frame.drop(columns=["value", "observed"], errors="ignore").assign(y=0)
    inputs = make_inputs(predictors if "score" in frame else predictors.assign(score=0.0), **options)
    if "value" in frame:
        endpoint = Continuous(measurement="value")
        signature, comparator = (
            model and model.model_copy(update={"predicts": "value"}) for model in (inputs.signature, inputs.comparator)
        )
    else:
        class_count = len(frame.filter(regex=r"^p\d+$").columns)
        endpoint = Multiclass(column="observed", classes={f"c{index}": [index] for index in range(class_count)})
        signature = _build_class_signature(class_count, "")
        comparator = _build_class_signature(class_count, "old_") if "old_p0" in frame else None
    cohort_frames = [rows for _, rows in frame.groupby("cohort")] if "cohort" in frame else [frame]
    cohorts = tuple(
        replace(
            cohort,
            spec=cohort.spec.model_copy(update={"endpoints": {"outcome": endpoint}}),
            outcomes={"outcome": build_outcome(rows)},
        )
        for cohort, rows in zip(inputs.cohorts, cohort_frames, strict=True)
    )
    return replace(inputs, signature=signature, comparator=comparator, cohorts=cohorts)


def draw_continuous_columns(patient_count, rng, *, errors="normal", has_added_value=True):
    """Draw patients whose score has a correlation of about 0.7 with their measurement, and a weaker comparator.

    `errors` is a key of `ERROR_DISTRIBUTIONS`. Unless `has_added_value`, the measurement's mean depends only on `age`.
    """
    age, marker, noise = rng.normal(size=(3, patient_count))
    score = 0.6 * age + 0.8 * marker
    mean = score if has_added_value else 0.6 * age
    value = mean + ERROR_DISTRIBUTIONS[errors](rng, score)
    return {"score": score, "old": 0.6 * score + 0.5 * noise, "age": age, "value": value}


def draw_class_columns(patient_count, rng, *, prevalences=(1 / 3,) * 3, separation=1.3, has_added_value=True):
    """Draw patients whose classes have `prevalences`, with calibrated probabilities and a weaker comparator.

    Each class has a marker, which is `separation` SDs higher in that class. Unless `has_added_value`, the markers are
    independent of the class given `age`.
    """
    class_count = len(prevalences)
    observed = rng.choice(class_count, patient_count, p=prevalences)
    age = rng.normal(size=patient_count) + 0.5 * observed
    markers = rng.normal(size=(patient_count, class_count))
    markers += (
        separation * np.eye(class_count)[observed] if has_added_value else 0.3 * np.outer(age, range(class_count))
    )
    old_markers = (markers + rng.normal(size=markers.shape)) / 2
    columns = {"observed": observed, "age": age}
    for prefix, model_markers in (("", markers), ("old_", old_markers)):
        probabilities = special.softmax(np.log(prevalences) + separation * model_markers, axis=1)
        columns |= {f"{prefix}p{index}": probabilities[:, index] for index in range(class_count)}
    return columns
