"""Read-only snapshot transactions that do not block writers."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection


@contextmanager
def read_snapshot() -> Iterator[None]:
    # `transaction.atomic` would acquire SQLite's write lock.
    begin_statement = (
        "BEGIN DEFERRED" if connection.vendor == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    )
    with connection.cursor() as cursor:
        cursor.execute(begin_statement)
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")
