"""Views that depend on the metric definitions or queue a run."""
