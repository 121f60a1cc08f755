"""Environment variable parsing. An empty variable counts as unset, and errors name the invalid variable."""

import os
from collections.abc import Collection
from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured


class Environment(environ.Env):
    def __init__(self) -> None:
        super().__init__()
        self.ENVIRON = {name: value for name, value in os.environ.items() if value}

    def get_value(self, var: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().get_value(var, *args, **kwargs)
        except ValueError:
            raise ImproperlyConfigured(f"{var} must be an integer, got '{self.ENVIRON[var]}'.") from None

    def get_url(self, var: str, schemes: Collection[str], default: str = "") -> str:
        """Return the URL in the variable `var`, or `default` if it is unset. It must use one of `schemes`.

        Errors omit the URL, because it may contain a password.
        """
        url: str = self.str(var, default)
        prefixes = tuple(f"{scheme}://" for scheme in schemes)
        if url and not url.startswith(prefixes):
            raise ImproperlyConfigured(f"{var} must begin with one of: {', '.join(prefixes)}")
        return url

    def get_choice(self, var: str, choices: Collection[str], default: str) -> str:
        value: str = self.str(var, default).upper()
        if value not in choices:
            raise ImproperlyConfigured(f"{var} must be one of: {', '.join(choices)}; got '{value}'.")
        return value
