"""Reconstruction of simulated outcomes from results, by a reader who knows every score, input and covariate."""
