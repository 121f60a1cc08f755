"""The sample size of a study whose data do not exist yet, from the assumptions in `planned`.

Each criterion is reduced to an estimator's variance for one patient, by numerical integration over a model population.
Nothing is random. The public calculator runs in the web process, so this package imports no numba kernel.
"""
