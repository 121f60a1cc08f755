"""Read-only database queries. Only `registry.actions` writes."""
