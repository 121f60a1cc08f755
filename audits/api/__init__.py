"""API endpoints for results, reviews and journal checks."""
