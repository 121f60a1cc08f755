"""Array kernels. They take patient weights, so one function computes both an estimate and its resamples."""
