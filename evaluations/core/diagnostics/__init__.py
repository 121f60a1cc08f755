"""Data diagnostics, which read a cohort's rows and return the summaries that audit rules evaluate."""
