"""Readers for tables, matrices and gene lists in the supported file formats.

Every format is converted to numbered rows (`rows`), and shares the same header detection (`header_detection`) and
number parsing (`number_parsing`).
"""
