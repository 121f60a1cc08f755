"""Errors, types, files and concurrency. These modules import nothing else from Prespec."""
