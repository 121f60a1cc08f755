"""Cohorts in memory: loading, totals and fingerprints."""
