"""Computation of the blind summary of a deposit. It reads patient rows, so only a runner calls it."""

from typing import Any

import numpy as np
import pandas as pd

from evaluations.core.data.cohort_totals import compute_public_totals, count_totals
from evaluations.core.screening.cohorts import find_confounded_roles, require_no_outcome_copies
from registry.core.base.errors import InputError, Problem
from registry.core.base.progress import ProgressCallback
from registry.core.cohorts import fingerprints
from registry.core.cohorts.cohort import Cohort
from registry.core.cohorts.summary import DepositSummary
from registry.core.sandbox.decrypted_deposit import DecryptedDeposit, require_hidden_outcomes

EXAMPLE_FEATURE_COUNT, CANDIDATE_FEATURE_COUNT = 8, 200
MIN_LABEL_PATIENTS = 5


def summarize_deposit(deposit: DecryptedDeposit, progress: ProgressCallback, *, min_cell_size: int) -> DepositSummary:
    """Return the blind summary of `deposit`. Raise InputError if it has fewer than `min_cell_size` patients.

    A label is omitted unless `min_cell_size` patients, and at least `MIN_LABEL_PATIENTS`,
       share it.
    """
    progress("Reading the cohort", 0, 1)
    cohort = deposit.load_cohort(is_accepted=False)
    require_hidden_outcomes(cohort, deposit.spec_path)
    require_no_outcome_copies(cohort, deposit.spec_path)
    exact_totals, label_minimum = count_totals(cohort), max(min_cell_size, MIN_LABEL_PATIENTS)
    if exact_totals.patients < min_cell_size and not cohort.spec.public:
        message = (
            f"The cohort's patient count, {exact_totals.patients}, is below its minimum group size, {min_cell_size}."
        )
        hint = "All its results would be suppressed. Deposit more patients, or choose a lower minimum."
        raise InputError(Problem("cohort-below-minimum", message, hint, deposit.spec_path))

    def count_frequent_labels(labels: "pd.Series[Any]") -> dict[str, int]:
        groups = pd.Series(cohort.patients).groupby(labels.array, observed=True)
        return {str(label): int(count) for label, count in groups.size()[groups.nunique() >= label_minimum].items()}

    # The sizes of levels that follow the outcome would be exact counts of events.
    unlisted_roles = {"operator", *find_confounded_roles(cohort)}
    categories = cohort.covariates.select_dtypes("category")
    referenced_paths = deposit.find_referenced_paths(cohort.spec)
    return DepositSummary(
        spec_document=cohort.spec.to_document(),
        totals=compute_public_totals(cohort, min_cell_size),
        exact_totals=exact_totals,
        file_digests={path: digest for path, digest in deposit.compute_digests().items() if path in referenced_paths},
        assayed_count=cohort.count_assayed(),
        reader_notes=list(cohort.notes),
        categories={str(name): list(count_frequent_labels(labels)) for name, labels in categories.items()},
        example_features=select_example_features(cohort, label_minimum),
        provenance={
            str(role): count_frequent_labels(labels)
            for role, labels in cohort.provenance.items()
            if role not in unlisted_roles
        },
        sketches=fingerprints.compute_sketches(cohort, deposit.secret),
    )


def select_example_features(cohort: Cohort, min_cell_size: int) -> list[str]:
    """Return example feature names of `cohort`, evenly spaced in sorted order.

    File order is not used, since it may reflect association with the outcome. A feature is omitted if fewer than
    `min_cell_size` patients differ from its mode: a rare variant could identify one of them.
    """
    if cohort.matrix is None:
        return []
    names, eligible_indices = cohort.matrix.features, []
    first_specimens = ~pd.Index(cohort.patients).duplicated()
    for index in _sample_evenly(sorted(range(len(names)), key=names.__getitem__), CANDIDATE_FEATURE_COUNT):
        feature_values = cohort.matrix.values[first_specimens, index]
        counts = np.unique(feature_values[~np.isnan(feature_values)], return_counts=True)[1]
        if counts.sum() - counts.max(initial=0) >= min_cell_size:
            eligible_indices.append(index)
    return [names[index] for index in _sample_evenly(eligible_indices, EXAMPLE_FEATURE_COUNT)]


def _sample_evenly(indices: list[int], max_count: int) -> list[int]:
    return indices[:: len(indices) // max_count or 1][:max_count]
