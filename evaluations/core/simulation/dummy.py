"""Dummy cohorts that satisfy a plan's requirements, for a rehearsal before the data exist.

Only the specs are read. The values are meaningless, and are chosen so that every analysis can run.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from evaluations.core.endpoints import get_endpoint_type
from evaluations.core.sample_size.event_times import solve_hazards
from evaluations.core.sampling.synthetic_designs import add_synthetic_design
from evaluations.core.simulation.data_requirements import DataRequirements
from evaluations.core.simulation.scenario import require_feasible
from registry.core.base.array_types import FloatArray
from registry.core.base.label_normalization import normalize_label
from registry.core.cohorts.cohort import Cohort, Matrix, Outcome
from registry.core.formula.namespace import parse_label_as_number
from registry.core.scoring import compute_prediction, get_input_references, run_steps
from registry.core.specs.cohort import FILE_LAYOUT_KEYS, CohortSpec
from registry.core.specs.planned import PlannedData
from registry.core.steps.centroid import CorrelationStep
from registry.core.studies.inputs import StudyInputs

ALL_FEATURES_KEY = ""
"""The sentinel key that represents all features in a mapping keyed by covariate name."""
TRANSFORMS: Sequence[Callable[[FloatArray], FloatArray]] = (
    lambda z: expit(1.5 * z - 0.5),
    lambda z: z,
    lambda z: 8 + 1.5 * z,
    lambda z: np.exp(1 + z),
    lambda z: np.exp(4 + 0.25 * z),
    lambda z: np.exp(5 + 1.5 * z),
)
"""Candidate transforms for a variable of unknown range: probability, z-score, log intensity, count, age and titer."""
DUMMY_WEIGHT_RATIO = 2
MIN_LEVEL_COUNTS = {"site": 3, "run_date": 6}


def build_dummy_study(requirements: DataRequirements, *, patients: int, features: int, seed: int) -> StudyInputs:
    """Return the plan with a dummy cohort of `patients` patients for each cohort spec in `requirements`.

    `features` is the requested feature count, and `seed` seeds all random draws. Paths are relative to a new study
    directory, which has no development cohort.
    """
    rng, specs = np.random.default_rng(seed), requirements.cohorts
    require_feasible(patients * len(specs), max(features, len(requirements.inputs)))
    paths = {
        "signature": "signature.yaml",
        "comparator": requirements.comparator and "comparator/signature.yaml",
        "cohorts": tuple(f"cohort_{number}/cohort.yaml" for number in range(1, len(specs) + 1)),
    }
    development_record = requirements.signature.development and requirements.signature.development.model_copy(
        update={"cohort": None, "cohorts": None}
    )
    return StudyInputs(
        plan=requirements.plan.model_copy(update=paths),
        signature=requirements.signature.model_copy(update={"development": development_record}),
        cohorts=tuple(
            _build_cohort(requirements, spec, number, patients, features, rng) for number, spec in enumerate(specs, 1)
        ),
        comparator=requirements.comparator,
    )


def _build_cohort(
    requirements: DataRequirements,
    spec: CohortSpec,
    cohort_number: int,
    patient_count: int,
    feature_count: int,
    rng: np.random.Generator,
) -> Cohort:
    names = [
        name for name in requirements.inputs if normalize_label(name) not in set(map(normalize_label, spec.covariates))
    ]
    # A planned cohort need not name its files, so its matrix is inferred from the inputs that are not covariates.
    has_matrix = bool(spec.features or (spec.is_planned and names))
    files = {
        "samples": "samples.csv",
        "id": spec.id or "specimen_id",
        "features": "features.csv" if has_matrix else None,
    } | dict.fromkeys(FILE_LAYOUT_KEYS)
    planned, spec = spec.planned, spec.model_copy(update=files | {"simulated": True, "enrolled": None, "planned": None})
    ids = np.array([f"DUMMY-{cohort_number}-{row:06d}" for row in range(1, patient_count + 1)], dtype=object)
    categorical_columns = {
        name: _draw_categorical(requirements.get_required_labels(name), name, 2, patient_count, rng)
        for name, kind in spec.covariates.items()
        if kind == "category"
    }
    numeric_columns = {
        name: rng.standard_normal(patient_count) for name, kind in spec.covariates.items() if kind == "number"
    }
    provenance = {
        role: categorical_columns.get(
            column,
            _draw_categorical(
                requirements.get_required_labels(role), role, MIN_LEVEL_COUNTS.get(role, 2), patient_count, rng
            ),
        )
        for role, column in spec.provenance
        if column
    }
    names += [f"DUMMY{index:05d}" for index in range(len(names), feature_count)]
    standard_cohort = Cohort(
        spec=spec,
        ids=ids,
        patients=ids,
        covariates=pd.DataFrame(categorical_columns | numeric_columns, index=range(patient_count)),
        provenance=pd.DataFrame(provenance, index=range(patient_count)),
        arm=rng.permutation(patient_count) % 2 if spec.treatment else None,
        outcomes={},
        matrix=Matrix(tuple(names), _draw_profiles(requirements, names, patient_count, rng)) if spec.features else None,
        assayed=np.ones(patient_count, dtype=bool),
    )
    transform_indices = dict.fromkeys([ALL_FEATURES_KEY, *numeric_columns], 0)
    cohort = _apply_transforms(
        standard_cohort, _select_transforms(standard_cohort, transform_indices, requirements), requirements
    )
    outcomes = {name: _draw_outcome(requirements, cohort, name, planned, rng) for name in spec.endpoints}
    return _add_sampling(replace(cohort, outcomes=outcomes), requirements.plan.endpoints[0])


def _add_sampling(cohort: Cohort, main_endpoint: str) -> Cohort:
    """Return `cohort` with the weights and matched sets that it declares, as if sampled on `main_endpoint`."""
    sampling = cohort.spec.sampling
    if sampling is None or main_endpoint not in cohort.outcomes:
        return cohort
    main_outcome = add_synthetic_design(cohort.outcomes[main_endpoint], sampling, weight_ratio=DUMMY_WEIGHT_RATIO)
    if sampling.cohort_size is not None:
        cohort_size = round(main_outcome.get_design_column("weight").sum())
        sampling = sampling.model_copy(update={"cohort_size": cohort_size, "strata": None})
    # The writer takes the sampling columns from the first outcome.
    outcomes = {main_endpoint: main_outcome} | {
        name: replace(outcome, weight=main_outcome.weight, matched_set=main_outcome.matched_set)
        for name, outcome in cohort.outcomes.items()
        if name != main_endpoint
    }
    return replace(cohort, spec=cohort.spec.model_copy(update={"sampling": sampling}), outcomes=outcomes)


def _draw_profiles(
    requirements: DataRequirements, names: list[str], patient_count: int, rng: np.random.Generator
) -> FloatArray:
    """Draw `patient_count` profiles as noise plus a mixture of the centroids, since noise alone matches no centroid.

    The columns are `names`, and the centroids are those of the signature in `requirements`.
    """
    profiles = rng.standard_normal((patient_count, len(names)))
    for step in requirements.signature.steps:
        if isinstance(step, CorrelationStep):
            centroids = pd.DataFrame(step.centroids)
            patterns = ((centroids - centroids.mean()) / centroids.std()).reindex(names).fillna(0).to_numpy()
            profiles += rng.normal(0.3, 0.5, (patient_count, len(step.centroids))) @ patterns.T
    return profiles


def _select_transforms(
    standard_cohort: Cohort, transform_indices: dict[str, int], requirements: DataRequirements
) -> dict[str, int]:
    """Return the best transform index for each numeric input of `standard_cohort`, by greedy coordinate search.

    The search starts from `transform_indices`, and maximizes `requirements.score_cohort`.
    """
    input_names = set(map(normalize_label, requirements.inputs))
    for name in [
        name for name in transform_indices if name == ALL_FEATURES_KEY or normalize_label(name) in input_names
    ]:
        candidates = [transform_indices | {name: transform_index} for transform_index in range(len(TRANSFORMS))]
        transform_indices = max(
            candidates,
            key=lambda candidate: requirements.score_cohort(
                _apply_transforms(standard_cohort, candidate, requirements)
            ),
        )
    return transform_indices


def _draw_categorical(
    labels: list[str], name: str, min_level_count: int, patient_count: int, rng: np.random.Generator
) -> pd.Categorical:
    default_labels = [
        f"2024-01-{day:02d}" if name == "run_date" else f"{name} {day}" for day in range(1, min_level_count + 1)
    ]
    return pd.Categorical(rng.permutation(np.resize(labels + default_labels[len(labels) :], patient_count)))


def _apply_transforms(
    standard_cohort: Cohort, transform_indices: Mapping[str, int], requirements: DataRequirements
) -> Cohort:
    """Transform the standard normal values of `standard_cohort` to the signature's reference scale, if it has one.

    The signature is that of `requirements`. Other variables use the transform given by `transform_indices`.
    """
    # A reference describes a feature after normalisation, and a cohort has the raw values.
    references = {} if requirements.signature.normalization_steps else get_input_references(requirements.signature)

    def rescale_values(name: str, z: FloatArray, transform_index: int) -> FloatArray:
        reference = references.get(name)
        return (
            reference.mean + reference.sd * z
            if reference and reference.source != "test-vectors"
            else TRANSFORMS[transform_index](z)
        ).round(4)

    covariates = standard_cohort.covariates.copy()
    for name in transform_indices.keys() - {ALL_FEATURES_KEY}:
        labels = [parse_label_as_number(label) for label in requirements.get_required_labels(name)]
        z = covariates[name].to_numpy()
        covariates[name] = (
            np.array([min(labels) - 1, *labels])[z.argsort() % (len(labels) + 1)]
            if labels
            else rescale_values(name, z, transform_indices[name])
        )
    matrix = standard_cohort.matrix
    if matrix:
        columns = [
            rescale_values(name, z, transform_indices[ALL_FEATURES_KEY])
            for name, z in zip(matrix.features, matrix.values.T, strict=True)
        ]
        matrix = Matrix(matrix.features, np.column_stack(columns))
    return replace(standard_cohort, covariates=covariates, matrix=matrix)


def _draw_outcome(
    requirements: DataRequirements, cohort: Cohort, name: str, planned: PlannedData | None, rng: np.random.Generator
) -> Outcome:
    """Draw the endpoint `name` of `cohort` from the predicted risk, or else the score, with any claimed benefit.

    `requirements` gives the signature and the plan. `planned` may give the event rate and the follow-up.
    """
    endpoint = cohort.spec.endpoints[name]
    signature, plan, endpoint_type = requirements.signature, requirements.plan, get_endpoint_type(endpoint)
    prediction = compute_prediction(
        signature, run_steps(signature, cohort).values, endpoint_type.get_horizon(plan) if plan.horizons else None
    )
    if not endpoint.has_events:
        return endpoint_type.simulation.draw_predicted_outcome(endpoint, signature, prediction, rng)
    scaled_rank = np.nan_to_num(pd.Series(prediction.score).rank(pct=True).to_numpy() * 3 - 1.5)
    risk = expit(scaled_rank - 0.5) if prediction.risk is None else np.nan_to_num(prediction.risk, nan=0.3)
    hazard = -np.log1p(-risk.clip(1e-6, 1 - 1e-6))
    if signature.benefit and cohort.arm is not None:
        benefit_sign = 1 if endpoint.desirable else -1
        hazard *= np.exp(
            benefit_sign * cohort.arm * (0.3 + (0.7 if signature.benefit == "high" else -0.7) * scaled_rank)
        )
    simulation = endpoint_type.simulation
    if planned is None or name not in planned.event_rate:
        return simulation.draw_dummy_outcome(endpoint, plan, rng.exponential(size=len(cohort)) / hazard, rng)
    event_rate, competing_rate = planned.event_rate[name], planned.competing_rate.get(name, 0.0)
    if planned.controls_per_case and name == plan.endpoints[0]:
        event_rate = (1 - competing_rate) / (1 + planned.controls_per_case)
    hazard, competing_hazard = solve_hazards(np.log(hazard), event_rate, competing_rate * endpoint.has_competing_events)
    relative_event_time = rng.exponential(size=len(cohort)) / hazard
    return simulation.draw_dummy_outcome(
        endpoint, plan, relative_event_time, rng, planned.follow_up, competing_hazard or None
    )
