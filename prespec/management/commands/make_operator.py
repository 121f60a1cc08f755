"""The `make_operator` management command."""

import secrets
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, CommandParser
from django.core.validators import validate_email

from prespec.cli import _django_setup
from registry.actions.accounts import create_account


class Command(BaseCommand):
    help = "Create an operator account, or promote an account and reset its password. Prints the new password."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--name", default="Operator")

    def handle(self, *args: Any, email: str, name: str, **options: Any) -> None:
        try:
            validate_email(email)
        except ValidationError as error:
            raise CommandError(f"'{email}' is not an email address.") from error
        _django_setup.require_prepared()
        password = secrets.token_urlsafe(15)
        operator = create_account(email=email, name=name, password=password, operator=True)
        self.stdout.write(f"{operator.email} is an operator. Sign in with this password, and change it:\n{password}")
