"""Audit findings, reports, reviews and journal checks of evaluated studies."""
