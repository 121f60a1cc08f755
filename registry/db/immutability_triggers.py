"""Database triggers that reject changes to locked rows, on SQLite and PostgreSQL.

A model registers its rules with `enforce_immutability`. The triggers are recreated after every `migrate`, not in a
migration, because SQLite silently drops a table's triggers whenever a later migration rebuilds the table.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from django.core.exceptions import ImproperlyConfigured
from django.db import connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model

M = TypeVar("M", bound=Model)

VIOLATION_MESSAGE = "locked rows cannot be changed"


@dataclass(frozen=True)
class ImmutabilityRule:
    """A rule that forbids deleting the matching rows and updating their `columns`."""

    when: str = "TRUE"
    """SQL condition on OLD that selects the immutable rows."""
    columns: tuple[str, ...] = ()
    """Empty means every column."""
    unless: str = "FALSE"
    """SQL condition on NEW that permits an update despite this rule. It never permits a delete."""

    def get_referenced_columns(self) -> set[str]:
        return {*self.columns, *re.findall(r"\b(?:OLD|NEW)\.(\w+)", f"{self.when} {self.unless}")}


_RULES_BY_MODEL: dict[type[Model], tuple[ImmutabilityRule, ...]] = {}


def enforce_immutability(*rules: ImmutabilityRule) -> Callable[[type[M]], type[M]]:
    """Return a model decorator that registers `rules`. Append new rules: a trigger's name includes its rule's index.

    The decorator raises ImproperlyConfigured for an unknown column, which SQLite would not report when the trigger is
    created.
    """

    def register_model(model: type[M]) -> type[M]:
        referenced_columns = {column for rule in rules for column in rule.get_referenced_columns()}
        if unknown_columns := referenced_columns - {str(field.column) for field in model._meta.fields}:
            raise ImproperlyConfigured(
                f"The immutability rules of {model.__name__} name unknown columns: {sorted(unknown_columns)}."
            )
        _RULES_BY_MODEL[model] = rules
        return model

    return register_model


def drop_triggers_before_migration(*, using: str, plan: Sequence[Any], **_: Any) -> None:
    if plan:
        drop_triggers(using)


def install_triggers_after_migration(*, using: str, **_: Any) -> None:
    connection = connections[using]
    with transaction.atomic(using), connection.cursor() as cursor:
        drop_triggers(using)
        if connection.vendor == "postgresql":
            cursor.execute(
                "CREATE FUNCTION frozen() RETURNS trigger LANGUAGE plpgsql AS "
                f"$$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = '{VIOLATION_MESSAGE}'; END $$"
            )
        for statement in _build_trigger_statements(connection).values():
            cursor.execute(statement)


def list_missing_triggers() -> list[str]:
    """Return the names of the expected triggers that were dropped or disabled."""
    connection = connections["default"]
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
            if connection.vendor == "sqlite"
            else "SELECT tgname FROM pg_trigger WHERE tgenabled <> 'D'"
        )
        installed_names = {name for (name,) in cursor.fetchall()}
    return sorted(_build_trigger_statements(connection).keys() - installed_names)


def _build_trigger_statements(connection: BaseDatabaseWrapper) -> dict[str, str]:
    """Return the CREATE TRIGGER statement of each expected trigger for `connection`, keyed by trigger name."""
    iter_statements = _iter_sqlite_triggers if connection.vendor == "sqlite" else _iter_postgresql_triggers
    tables = connection.introspection.table_names()
    return {
        statement.split()[2]: statement
        for model, rules in _RULES_BY_MODEL.items()
        if model._meta.db_table in tables
        for index, rule in enumerate(rules)
        for statement in iter_statements(model, rule, f"frozen_{model._meta.db_table}_{index}")
    }


def drop_triggers(using: str) -> None:
    connection = connections[using]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("DROP FUNCTION IF EXISTS frozen() CASCADE")
            return
        cursor.execute("SELECT name FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'frozen_*'")
        for (name,) in cursor.fetchall():
            cursor.execute(f"DROP TRIGGER {name}")


def _build_update_condition(model: type[Model], rule: ImmutabilityRule, inequality_operator: str) -> str:
    columns = rule.columns or [field.column for field in model._meta.fields]
    changes = " OR ".join(f'OLD."{column}" {inequality_operator} NEW."{column}"' for column in columns)
    return f"({rule.when}) AND ({changes}) AND NOT ({rule.unless})"


def _iter_sqlite_triggers(model: type[Model], rule: ImmutabilityRule, name: str) -> Iterator[str]:
    table, key = model._meta.db_table, model._meta.pk.column
    action = f"BEGIN SELECT RAISE(ABORT, '{VIOLATION_MESSAGE}'); END"
    update_condition = _build_update_condition(model, rule, "IS NOT")
    yield f"CREATE TRIGGER {name}_update BEFORE UPDATE ON {table} WHEN {update_condition} {action}"
    yield f"CREATE TRIGGER {name}_delete BEFORE DELETE ON {table} WHEN {rule.when} {action}"
    # REPLACE deletes the row that it collides with, and fires no delete trigger.
    has_conflict = f'EXISTS (SELECT 1 FROM {table} AS OLD WHERE OLD."{key}" = NEW."{key}" AND ({rule.when}))'  # noqa: S608
    yield f"CREATE TRIGGER {name}_replace BEFORE INSERT ON {table} WHEN {has_conflict} {action}"


def _iter_postgresql_triggers(model: type[Model], rule: ImmutabilityRule, name: str) -> Iterator[str]:
    table, action = model._meta.db_table, "EXECUTE FUNCTION frozen()"
    update_condition = _build_update_condition(model, rule, "IS DISTINCT FROM")
    yield f"CREATE TRIGGER {name}_update BEFORE UPDATE ON {table} FOR EACH ROW WHEN ({update_condition}) {action}"
    yield f"CREATE TRIGGER {name}_delete BEFORE DELETE ON {table} FOR EACH ROW WHEN ({rule.when}) {action}"
    yield f"CREATE TRIGGER {name}_truncate BEFORE TRUNCATE ON {table} {action}"
