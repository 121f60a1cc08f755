"""Pydantic models of the signature, cohort, plan and recipe file formats."""
