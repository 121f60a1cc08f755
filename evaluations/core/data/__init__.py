"""The patient table, and the analysis sets and summaries that are derived from it."""
