"""Encrypted storage of cohort files."""
