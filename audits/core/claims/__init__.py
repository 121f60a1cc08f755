"""Comparison of a manuscript's claims with the registered results."""
