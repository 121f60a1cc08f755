"""Type aliases for the NumPy arrays used by the core packages."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
Float32Array = NDArray[np.float32]
IntArray = NDArray[np.int64]
IndexArray = NDArray[np.uint64]
"""Indices for numba kernels. They are unsigned, so that numba omits its check for negative indices."""
BoolArray = NDArray[np.bool_]
StringArray = NDArray[np.object_]
