"""The `reset_second_factor` management command."""

from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from prespec.cli import _django_setup
from registry.actions.accounts import reset_second_factor
from registry.core.base.errors import InputError
from registry.core.studies.lifecycle import ConflictError
from registry.models import User


class Command(BaseCommand):
    help = "Delete an account's authenticator, recovery codes, sessions and API tokens. The ledger records the reset."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--reason", required=True, help="Why, and how the user's identity was checked.")

    def handle(self, *args: Any, email: str, reason: str, **options: Any) -> None:
        _django_setup.require_prepared()
        user = User.objects.filter(email__iexact=email).first()
        if user is None:
            raise CommandError(f"No account has the email address {email!r}.")
        try:
            reset_second_factor(actor=None, user=user, reason=reason)
        except (ConflictError, InputError) as error:
            raise CommandError(str(error)) from error
        self.stdout.write(f"The second factor of {user.email} is reset. They can sign in and set up a new one.")
