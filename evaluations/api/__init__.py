"""API endpoints for reproductions and failed runs."""
