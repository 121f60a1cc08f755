"""Audit rules, statistical disclosure control and report generation. This package does not import Django."""
