"""Dump and load of all table rows, portable between SQLite and PostgreSQL.

Historical models are used, so a backup is loaded with its original schema and then migrated.
"""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import islice
from typing import Any

from django.core.management import call_command
from django.db import connection, models
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from prespec.operations.backup.file_format import RowBatch
from registry.models.fields import DocumentField

Migration = tuple[str, str]
BATCH_SIZE = 200


def list_applied_migrations() -> list[Migration]:
    return sorted(MigrationLoader(connection).applied_migrations)


def are_migrations_known(migrations: Sequence[Migration]) -> bool:
    return set(migrations) <= set(MigrationLoader(None).graph.nodes)


def dump_tables(migrations: Sequence[Migration]) -> Iterator[RowBatch]:
    for table, model in _get_historical_models(migrations).items():
        fields = model._meta.local_fields
        expressions = [models.ExpressionWrapper(models.F(field.attname), _get_raw_field(field)) for field in fields]
        rows = model._base_manager.order_by("pk").values_list(*expressions).iterator(BATCH_SIZE)
        while batch := [[_convert_to_json(value) for value in row] for row in islice(rows, BATCH_SIZE)]:
            yield RowBatch(table=table, columns=[field.column for field in fields], rows=batch)


def load_tables(migrations: Sequence[Migration], batches: Iterable[RowBatch]) -> None:
    """Apply `migrations` to create the tables, then insert the row `batches`, in the caller's transaction."""
    executor = MigrationExecutor(connection)
    executor.migrate(_find_leaf_migrations(executor.loader, migrations))
    tables, quote_name = _get_historical_models(migrations), connection.ops.quote_name
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SET CONSTRAINTS ALL DEFERRED")  # A migration that adds a column leaves its key immediate.
        for batch in batches:
            field_by_column = {field.column: _get_raw_field(field) for field in tables[batch.table]._meta.local_fields}
            fields = [field_by_column[column] for column in batch.columns]
            columns, placeholders = ", ".join(map(quote_name, batch.columns)), ", ".join(["%s"] * len(fields))
            cursor.executemany(
                f"INSERT INTO {quote_name(batch.table)} ({columns}) VALUES ({placeholders})",  # noqa: S608
                [[_convert_to_database_value(*cell) for cell in zip(fields, row, strict=True)] for row in batch.rows],
            )
        connection.check_constraints()


def migrate_loaded_tables() -> None:
    """Apply the migrations that are newer than the backup, in the transaction that loaded it."""
    if connection.vendor == "postgresql":
        # PostgreSQL refuses to alter a table that has deferred checks pending, as after a data migration.
        with connection.cursor() as cursor:
            cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
    call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
    connection.check_constraints()


def get_sequence_values(migrations: Sequence[Migration]) -> dict[str, int]:
    """Return the last allocated primary key of each table in the schema of `migrations`.

    A deleted row, such as a sent email, may still be referenced, so its key must not be reused.
    """
    query = (
        "SELECT max(seq) FROM sqlite_sequence WHERE name = %(table)s"
        if connection.vendor == "sqlite"
        else "SELECT pg_sequence_last_value(pg_get_serial_sequence(%(table)s, 'id'))"
    )
    sequence_values = {}
    with connection.cursor() as cursor:
        for table, model in _get_historical_models(migrations).items():
            if isinstance(model._meta.pk, models.AutoField):
                cursor.execute(query, {"table": table})
                sequence_values[table] = cursor.fetchone()[0]
    return {table: last_id for table, last_id in sequence_values.items() if last_id}


def set_sequence_values(sequence_values: Mapping[str, int]) -> None:
    with connection.cursor() as cursor:
        for table, last_id in sequence_values.items():
            if connection.vendor == "sqlite":
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
                cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, last_id])
            else:
                cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, last_id])


def _find_leaf_migrations(loader: MigrationLoader, migrations: Sequence[Migration]) -> list[Migration]:
    """Return the last of `migrations` in each app. The executor would roll back to any earlier target.

    `loader` supplies the dependency graph.
    """
    parent_keys = {parent.key for key in migrations for parent in loader.graph.node_map[key].parents}
    return [key for key in migrations if key not in parent_keys]


def _get_historical_models(migrations: Sequence[Migration]) -> dict[str, type[models.Model]]:
    apps = MigrationLoader(None).project_state(list(migrations)).apps
    return {model._meta.db_table: model for model in apps.get_models(include_auto_created=True)}


def _get_raw_field(field: Any) -> Any:
    """Return the field type that copies `field` verbatim. A document stays text, neither parsed nor decrypted."""
    if field.is_relation:
        return _get_raw_field(field.target_field)
    return models.TextField() if isinstance(field, DocumentField) else field


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, bytes | memoryview):
        return b64encode(value).decode()
    return value.isoformat() if isinstance(value, date) else value


def _convert_to_database_value(field: Any, value: Any) -> Any:
    return None if value is None else field.get_db_prep_save(field.to_python(value), connection)
