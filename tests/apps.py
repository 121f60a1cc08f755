from django.apps import AppConfig

from registry import keys


class TestsConfig(AppConfig):
    name = "tests"

    def ready(self):
        keys.generate_missing_keys()
