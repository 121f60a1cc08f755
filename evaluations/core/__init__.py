"""Statistical core: estimates, verdicts, power and diagnostics. Does not import Django."""
