"""The first principal component."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_first_component(centered_matrix: NDArray[Any]) -> NDArray[Any]:
    """Return first-component scores of `centered_matrix` (features, patients), with unit RMS and arbitrary sign."""
    from scipy.linalg import get_lapack_funcs  # slow to import, and needed only with a wide matrix

    by_feature = len(centered_matrix) <= centered_matrix.shape[1]
    gram = centered_matrix @ centered_matrix.T if by_feature else centered_matrix.T @ centered_matrix
    eigenvector = get_lapack_funcs("syevr", (gram,))(gram, range="I", il=len(gram), iu=len(gram))[1][:, 0]
    scores = eigenvector @ centered_matrix if by_feature else eigenvector * gram.any()
    return scores / max(np.sqrt(np.mean(scores**2)), 1e-20)
