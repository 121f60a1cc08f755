"""Specs, table readers, scoring and digests. This package does not import Django."""
