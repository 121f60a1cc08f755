"""Detection of the inputs for which a model accepts a missing value."""

from collections.abc import Sequence

import pandas as pd

from prespec.model_export.model_adapter import ModelAdapter
from prespec.model_export.synthetic_inputs import mask_inputs, simulate_inputs


def find_imputed_inputs(adapter: ModelAdapter) -> list[str]:
    """Return the imputed inputs and incomplete columns of `adapter` for which the model scores a missing value.

    A tree has a branch for a missing value in any input, so all inputs of a tree ensemble are candidates. An encoder
    before another learner also accepts a missing value that it never saw, but then outputs a combination that the
    learner never saw either. Such an input is not returned, and a specimen that lacks it stays unscored.
    """
    data, rows = adapter.data, simulate_inputs(adapter, 2, sd_factor=0)
    is_candidate = data.isna().any() | data.columns.isin(adapter.imputed_inputs)
    if adapter.trees:
        is_categorical = data.columns.isin(list(adapter.categories))
        is_candidate |= is_categorical | adapter.can_score(mask_inputs(rows, list(data.columns[~is_categorical])))
    return _bisect_inputs(adapter, rows, list(data.columns[is_candidate]))


def _bisect_inputs(adapter: ModelAdapter, rows: pd.DataFrame, names: Sequence[str]) -> list[str]:
    if not names or adapter.can_score(mask_inputs(rows, names)):
        return list(names)
    midpoint = len(names) // 2
    halves = (names[:midpoint], names[midpoint:]) if midpoint else ()
    return [name for half_names in halves for name in _bisect_inputs(adapter, rows, half_names)]
