"""Computation of estimates, confidence intervals and verdicts from estimate tasks."""
