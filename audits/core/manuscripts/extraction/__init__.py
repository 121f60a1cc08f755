"""Extraction of the statements in a `Document`, without any knowledge of the study."""
