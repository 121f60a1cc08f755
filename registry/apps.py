"""The registry as a Django app."""

from typing import Any

from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, pre_migrate


class RegistryConfig(AppConfig):
    name = "registry"

    def ready(self) -> None:
        from allauth.account.signals import password_changed, password_reset

        from registry.accounts import password_signals
        from registry.db import immutability_triggers

        pre_migrate.connect(immutability_triggers.drop_triggers_before_migration, sender=self)
        post_migrate.connect(immutability_triggers.install_triggers_after_migration, sender=self)
        connection_created.connect(_disable_jit)
        password_reset.connect(password_signals.revoke_tokens_after_reset)
        password_changed.connect(password_signals.warn_about_tokens_after_change)


def _disable_jit(connection: Any, **_: Any) -> None:
    """Disable PostgreSQL's JIT on `connection`. It takes seconds to compile queries that run in milliseconds."""
    if connection.vendor == "postgresql":
        connection.connection.execute("SET jit = off")
