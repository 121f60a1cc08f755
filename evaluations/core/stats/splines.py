"""The 3-knot restricted cubic spline."""

import numpy as np

from registry.core.base.array_types import FloatArray


def compute_spline_knots(predictor: FloatArray) -> FloatArray:
    """Return the 10th, 50th and 90th percentiles of `predictor` along the last axis, indexed by knot first."""
    return np.quantile(predictor, [0.1, 0.5, 0.9], axis=-1, keepdims=True)


def compute_spline_term(predictor: FloatArray, knots: FloatArray) -> FloatArray:
    """Return the nonlinear basis term of `predictor`, scaled as in `Hmisc::rcspline.eval`.

    It is zero unless `knots` are distinct.
    """
    first_knot, middle_knot, last_knot = knots
    has_distinct_knots = (first_knot < middle_knot) & (middle_knot < last_knot)
    span, tail = (
        np.where(has_distinct_knots, last_knot - first_knot, 1),
        np.where(has_distinct_knots, last_knot - middle_knot, 1),
    )
    first_cube, middle_cube, last_cube = (excess * excess * excess for excess in np.maximum(predictor - knots, 0))
    return (first_cube - middle_cube * (span / tail) + last_cube * ((middle_knot - first_knot) / tail)) * (
        has_distinct_knots / span**2
    )
