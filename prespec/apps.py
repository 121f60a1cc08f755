"""Django app configuration that registers the management commands and loads the Celery app."""

from importlib import import_module

from django.apps import AppConfig


class PrespecConfig(AppConfig):
    name = "prespec"

    def ready(self) -> None:
        import_module("prespec.celery")
