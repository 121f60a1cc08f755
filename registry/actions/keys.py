"""Key rotation. Retired keys are retained, to verify earlier signatures and decrypt earlier ciphertext."""

from allauth.mfa.models import Authenticator
from cryptography.fernet import Fernet
from django.apps import apps
from django.db import transaction
from pyrage import x25519

from registry import keys, ledger
from registry.core.base.key_files import read_keys, replace_key_file
from registry.core.ledger.checkpoints import Signer
from registry.core.ledger.digests import compute_digest
from registry.models import Event
from registry.models.fields import SealedField


def rotate_ledger_key() -> None:
    _activate_keys({keys.LEDGER_KEY_FILE_NAME: Signer.generate(keys.load_signer().name).private_text})


def rotate_vault_key() -> None:
    """Generate the key for new uploads. `reencrypt_vault_files` re-encrypts existing files with it."""
    identity = x25519.Identity.generate()
    _activate_keys(
        {keys.IDENTITY_KEY_FILE_NAME: str(identity), keys.RECIPIENT_KEY_FILE_NAME: str(identity.to_public())}
    )


def rotate_notes_key() -> None:
    _activate_keys({keys.NOTES_KEY_FILE_NAME: Fernet.generate_key().decode()})
    _reencrypt_fields()
    _reencrypt_authenticators()


def _reencrypt_fields() -> None:
    encrypted_fields = [
        field for model in apps.get_models() for field in model._meta.fields if isinstance(field, SealedField)
    ]
    for field in encrypted_fields:
        rows = field.model._default_manager.filter(**{f"{field.name}__isnull": False})
        for pk, document in list(rows.values_list("pk", field.name)):
            rows.filter(pk=pk).update(**{field.name: document})


@transaction.atomic
def _reencrypt_authenticators() -> None:
    for authenticator in Authenticator.objects.select_for_update():
        for name in authenticator.data.keys() & {"secret", "seed"}:
            authenticator.data[name] = keys.load_notes_cipher().rotate(authenticator.data[name]).decode()
        authenticator.save(update_fields=["data"])


@ledger.write_transaction()
def _activate_keys(new_keys: dict[str, str]) -> None:
    for name, key in new_keys.items():
        replace_key_file(keys.get_key_path(name), [key, *read_keys(keys.get_key_path(name))])
    ledger.append_entry(
        Event.KEY_ROTATED, ledger.REGISTRY_SUBJECT, {name: compute_digest(key) for name, key in new_keys.items()}
    )
