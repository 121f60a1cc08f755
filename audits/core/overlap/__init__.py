"""Disclosure control across studies: no sum or difference of releases may be smaller than the minimum cell size.

The sets of an earlier release are rebuilt from its stored plan and results each time, in the worker's child process,
so set membership is never stored. docs/release.md gives the guarantee and its limits.
"""
