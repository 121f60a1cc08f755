"""Read-only database queries for results, reviews and bundles. Only `audits.actions` writes."""
