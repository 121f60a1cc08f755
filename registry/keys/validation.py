"""Validation of this process's key files against the key rotations in the ledger."""

from registry import keys, ledger
from registry.core.base.key_files import read_keys
from registry.core.ledger.digests import compute_digest
from registry.models import Event, LedgerEntry


def find_key_error(*, worker: bool) -> str | None:
    """Return a message if a key file is missing or lacks the latest rotated key, otherwise None.

    If `worker` is true, also check the worker-only keys.
    """
    paths = [keys.get_key_path(name) for name in (*keys.SHARED_KEY_NAMES, *(keys.WORKER_KEY_NAMES if worker else ()))]
    rotations = LedgerEntry.objects.filter(subject=ledger.REGISTRY_SUBJECT, event=Event.KEY_ROTATED)
    latest_digests = {name: opening["digest"] for entry in rotations for name, opening in entry.openings.items()}
    for path in paths:
        if not path.exists():
            return f"The key file {path} does not exist."
        if path.name in latest_digests and latest_digests[path.name] not in map(compute_digest, read_keys(path)):
            return f"{path} lacks its newest key. Copy it from the host on which the keys were rotated."
    if worker and str(keys.load_recipient()) not in (str(identity.to_public()) for identity in keys.load_identities()):
        return (
            f"{keys.get_key_path(keys.IDENTITY_KEY_FILE_NAME)} has no private key for the public key in "
            f"{keys.RECIPIENT_KEY_FILE_NAME}."
        )
    return None
