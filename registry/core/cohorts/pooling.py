"""Pooling of several development cohorts into one, with the features, covariates and endpoints that they all have."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from registry.core.base.array_types import IntArray, StringArray
from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.base.files import File
from registry.core.cohorts.cohort import Cohort, Matrix, Outcome
from registry.core.cohorts.loader import load_cohort
from registry.core.readers.name_matching import match_names
from registry.core.specs.cohort import CohortSpec

MAX_NAME_LENGTH = 300


@dataclass(frozen=True, kw_only=True)
class PooledCohort(Cohort):
    members: tuple[Cohort, ...]
    """The original cohorts, whose specimens are concatenated in this order."""

    def remove_outcomes(self) -> "PooledCohort":
        return replace(self, outcomes={}, members=tuple(member.remove_outcomes() for member in self.members))


def list_members(cohort: Cohort) -> tuple[Cohort, ...]:
    """Return the cohorts that were pooled into `cohort`, or `cohort` alone if it is not pooled."""
    return cohort.members if isinstance(cohort, PooledCohort) else (cohort,)


def get_member_indices(cohort: Cohort) -> IntArray:
    """Return, for each specimen of `cohort`, the index of its cohort in `list_members`."""
    specimen_counts = [len(member) for member in list_members(cohort)]
    return np.repeat(np.arange(len(specimen_counts)), specimen_counts)


def load_pooled_cohort(files: Sequence[File]) -> Cohort:
    """Load and pool the cohorts whose cohort.yaml are `files`. Raise one InputError with the problems of all."""
    problems, cohorts = ProblemCollector(), []
    for file in files:
        with problems.collect_errors():
            cohorts.append(load_cohort(file))
    problems.raise_if_any()
    return pool_cohorts(cohorts)


def pool_cohorts(cohorts: Sequence[Cohort]) -> Cohort:
    """Return `cohorts` as one cohort. The result does not depend on their order, and a single cohort is unchanged.

    Raise InputError if two have the same name, or if their matrices have no feature in common.
    """
    if len(cohorts) == 1:
        return cohorts[0]
    members = tuple(sorted(cohorts, key=lambda cohort: cohort.spec.name))
    [(name, name_count)] = Counter(member.spec.name for member in members).most_common(1)
    if name_count > 1:
        message = f"{name_count} development cohorts have the name '{name}'."
        raise InputError(Problem("repeated-cohort", message, "List each cohort once, with a distinct `name`."))
    spec = _pool_specs([member.spec for member in members])
    matrix, matrix_notes = _pool_matrices(members)
    arms = [member.arm for member in members if member.arm is not None]
    return PooledCohort(
        spec=spec,
        ids=_concatenate_ids(members, [member.ids for member in members]),
        patients=_concatenate_ids(members, [member.patients for member in members]),
        covariates=_concatenate_frames([member.covariates for member in members]),
        provenance=_concatenate_frames([_qualify_batches(member) for member in members]),
        arm=np.concatenate(arms) if len(arms) == len(members) else None,
        outcomes={
            endpoint: Outcome.concatenate([member.outcomes[endpoint] for member in members])
            for endpoint in spec.endpoints
        },
        matrix=matrix,
        assayed=np.concatenate([member.assayed for member in members]),
        notes=(*(f"{member.spec.name}: {note}" for member in members for note in member.notes), *matrix_notes),
        members=members,
    )


def _pool_specs(specs: Sequence[CohortSpec]) -> CohortSpec:
    first_spec = specs[0]
    return first_spec.model_copy(
        update={
            "name": " + ".join(spec.name for spec in specs)[:MAX_NAME_LENGTH],
            "sources": tuple(dict.fromkeys(source for spec in specs for source in spec.sources)),
            "sites": tuple(dict.fromkeys(site for spec in specs for site in spec.sites)),
            "enrolled": None,
            "public": all(spec.public for spec in specs),
            "simulated": any(spec.simulated for spec in specs),
            "covariates": {
                name: kind
                for name, kind in first_spec.covariates.items()
                if all(spec.covariates.get(name) == kind for spec in specs)
            },
            "endpoints": {
                name: endpoint
                for name, endpoint in first_spec.endpoints.items()
                if all(type(spec.endpoints.get(name)) is type(endpoint) for spec in specs)
                and all(spec.endpoints[name].class_names == endpoint.class_names for spec in specs)
            },
        }
    )


def _pool_matrices(members: Sequence[Cohort]) -> tuple[Matrix | None, list[str]]:
    """Return the matrix of the features that occur exactly once in each of `members`, and a note on the others."""
    matrices = [member.matrix for member in members if member.matrix]
    if len(matrices) < len(members):
        return None, []
    columns_by_name = [match_names(matrices[0].features, matrix.features).indices for matrix in matrices]
    features = tuple(name for name in columns_by_name[0] if all(name in columns for columns in columns_by_name))
    if not features:
        hint = "Give the features the same names in every cohort, for example with `feature_map`."
        raise InputError(Problem("no-shared-features", "The development cohorts have no feature in common.", hint))
    values = np.concatenate(
        [
            matrix.values.take([columns[name] for name in features], axis=1)
            for matrix, columns in zip(matrices, columns_by_name, strict=True)
        ]
    )
    max_feature_count = max(len(matrix.features) for matrix in matrices)
    note = (
        f"Only the {len(features):,} features that occur exactly once in every cohort were used. "
        f"The largest matrix has {max_feature_count:,}."
    )
    return replace(matrices[0], features=features, values=values), [note] if len(features) < max_feature_count else []


def _concatenate_ids(members: Sequence[Cohort], id_arrays: Sequence[StringArray]) -> StringArray:
    """Concatenate `id_arrays`, one for each of `members`, appending the cohort's name to an id that is already used.

    Unrelated cohorts often number their patients from 1, and those must not become replicates.
    """
    pooled_ids: list[str] = []
    for member, ids in zip(members, id_arrays, strict=True):
        used_ids = set(pooled_ids)
        pooled_ids += [f"{name} ({member.spec.name})" if name in used_ids else name for name in ids]
    return np.array(pooled_ids, dtype=object)


def _qualify_batches(member: Cohort) -> pd.DataFrame:
    """Return the provenance of `member` with its name in each batch label, since batches are specific to a cohort."""
    if "batch" not in member.provenance:
        return member.provenance
    batches = member.provenance["batch"].cat.rename_categories(lambda batch: f"{batch} ({member.spec.name})")
    return member.provenance.assign(batch=batches)


def _concatenate_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the columns that are categorical in all `frames`, or numeric in all. Other columns are dropped."""
    pooled_frame = pd.DataFrame(index=range(sum(map(len, frames))))
    for name in frames[0].columns:
        columns = [frame[name] for frame in frames if name in frame]
        categorical_count = sum(isinstance(column.dtype, pd.CategoricalDtype) for column in columns)
        if categorical_count == len(frames):
            pooled_frame[name] = union_categoricals(columns, ignore_order=True)
        elif len(columns) == len(frames) and not categorical_count:
            pooled_frame[name] = np.concatenate(columns)
    return pooled_frame
