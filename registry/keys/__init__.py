"""The service's key files. Every process needs those in KEYS_DIR; only workers need those in WORKER_KEYS_DIR."""

import secrets
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from cryptography.fernet import Fernet, MultiFernet
from django.conf import settings
from pyrage import x25519

from registry.core.base.key_files import create_key_file, read_keys
from registry.core.ledger.checkpoints import Signer, VerifierKey

LEDGER_KEY_FILE_NAME, NOTES_KEY_FILE_NAME, RECIPIENT_KEY_FILE_NAME = "ledger.key", "notes.key", "vault.pub"
IDENTITY_KEY_FILE_NAME, FINGERPRINT_KEY_FILE_NAME = "vault.key", "fingerprint.key"
SHARED_KEY_NAMES, WORKER_KEY_NAMES = (
    (LEDGER_KEY_FILE_NAME, NOTES_KEY_FILE_NAME, RECIPIENT_KEY_FILE_NAME),
    (IDENTITY_KEY_FILE_NAME, FINGERPRINT_KEY_FILE_NAME),
)


def get_key_path(name: str) -> Path:
    return (settings.WORKER_KEYS_DIR if name in WORKER_KEY_NAMES else settings.KEYS_DIR) / name


def list_missing_keys() -> list[Path]:
    return [get_key_path(name) for name in (*SHARED_KEY_NAMES, *WORKER_KEY_NAMES) if not get_key_path(name).exists()]


def generate_missing_keys() -> None:
    """Create each key file that does not exist yet."""
    create_key_file(get_key_path(IDENTITY_KEY_FILE_NAME), str(x25519.Identity.generate()))
    create_key_file(get_key_path(FINGERPRINT_KEY_FILE_NAME), secrets.token_hex(32))
    create_key_file(get_key_path(RECIPIENT_KEY_FILE_NAME), str(load_identities()[0].to_public()))
    create_key_file(get_key_path(NOTES_KEY_FILE_NAME), Fernet.generate_key().decode())
    # Registries with the same hostname, such as embedded ones, must have distinct checkpoint origins.
    origin = f"{urlsplit(settings.SITE_URL).hostname}/prespec-{secrets.token_hex(4)}"
    create_key_file(get_key_path(LEDGER_KEY_FILE_NAME), Signer.generate(origin).private_text)


def load_signer() -> Signer:
    return _load_signers()[0]


def load_public_keys() -> list[VerifierKey]:
    """Return the ledger's verification keys, the active key first."""
    return [ledger_signer.key for ledger_signer in _load_signers()]


def _load_signers() -> list[Signer]:
    """Return the ledger's signers. They are cached until the key file changes, because every journal
    check needs them.
    """
    file = get_key_path(LEDGER_KEY_FILE_NAME)
    file_stat = file.stat()
    return _read_signers(file, (file_stat.st_ino, file_stat.st_size, file_stat.st_ctime_ns))


@lru_cache(maxsize=1)
def _read_signers(file: Path, _version: tuple[int, ...]) -> list[Signer]:
    return [Signer.parse(text) for text in read_keys(file)]


def load_recipient() -> x25519.Recipient:
    """Return the public key to which uploads are encrypted."""
    return x25519.Recipient.from_str(read_keys(get_key_path(RECIPIENT_KEY_FILE_NAME))[0])


def load_identities() -> list[x25519.Identity]:
    """Return the vault's private keys, the active key first."""
    return [x25519.Identity.from_str(text) for text in read_keys(get_key_path(IDENTITY_KEY_FILE_NAME))]


def load_notes_cipher() -> MultiFernet:
    """Return the cipher for confidential database columns, such as specimen ids and two-factor secrets."""
    return MultiFernet(Fernet(key) for key in read_keys(get_key_path(NOTES_KEY_FILE_NAME)))
