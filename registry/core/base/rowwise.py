"""Row-wise matrix operations whose results are bit-for-bit independent of the other rows. NaN is ignored."""

import numpy as np

from registry.core.base.array_types import FloatArray


def sum_rows(rows: FloatArray) -> FloatArray:
    # `cumsum` has a fixed order of operations. In BLAS and `np.sum`, the order depends on shape and alignment.
    terms = np.where(np.isnan(rows), 0.0, rows)
    return np.cumsum(terms, axis=1, out=terms)[:, -1].copy()


def average_rows(rows: FloatArray) -> FloatArray:
    """Return the mean of each of `rows`, or NaN for a row that is all NaN."""
    with np.errstate(invalid="ignore"):
        return sum_rows(rows) / np.count_nonzero(~np.isnan(rows), axis=1)


def center_rows(rows: FloatArray) -> FloatArray:
    """Return each of `rows` minus its mean. A constant row becomes exactly zero."""
    shifted_rows = rows - np.fmin.reduce(rows, axis=1, keepdims=True)
    return shifted_rows - average_rows(shifted_rows)[:, None]


def rank_rows(rows: FloatArray) -> FloatArray:
    """Return the ranks within each of `rows`, starting at 1 for the lowest value. Ties get their mean rank."""
    import pandas as pd

    return pd.DataFrame(rows, copy=False).rank(axis=1).to_numpy()
