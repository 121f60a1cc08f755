"""Screening for columns that are copies of an outcome, although plans can read them before unblinding."""

from typing import NamedTuple


class OutcomeCopy(NamedTuple):
    """A `column` that determines `endpoint`, and the `key` of the YAML file through which it is declared or read."""

    key: str
    column: str
    endpoint: str
