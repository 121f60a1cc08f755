"""The `rotate_keys` management command."""

from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from prespec.cli import _django_setup
from registry import keys
from registry.actions.keys import rotate_ledger_key, rotate_notes_key, rotate_vault_key
from registry.keys.validation import find_key_error
from registry.vault import maintenance


class Command(BaseCommand):
    help = "Generate and activate new keys. Old keys are retained, so that existing signatures still verify."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("key_names", nargs="+", choices=["ledger", "vault", "notes"])

    def handle(self, *args: Any, key_names: list[str], **options: Any) -> None:
        _django_setup.require_prepared()
        if key_error := find_key_error(worker=True):
            raise CommandError(key_error)
        if "ledger" in key_names:
            rotate_ledger_key()
            self.stdout.write(f"The ledger is now signed by this key. Publish it:\n{keys.load_signer().key}")
        if "notes" in key_names:
            rotate_notes_key()
            self.stdout.write("The custodians' notes and all two-factor secrets are encrypted with a new key.")
        if "vault" in key_names:
            rotate_vault_key()
            if errors := maintenance.reencrypt_vault_files():
                raise CommandError(
                    "\n".join(["The vault has a new key, but some files were not re-encrypted.", *errors])
                )
            self.stdout.write("The vault's files are encrypted to a new key.")
