"""Registering a site's cohort and rotating its key. Both need a custodian's API token."""

import secrets
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from evaluations.core.data.deposit_summary import summarize_deposit
from prespec.client import Client
from prespec.runner.cohort_files import read_deposit
from prespec.runner.state import SiteConfig, SiteState
from registry.core.base.files import open_output_directory
from registry.core.base.progress import ignore_progress
from registry.core.cohorts.summary import DepositSummary
from registry.core.ledger.checkpoints import Signer

KEY_NAME = "prespec-site"


def summarize_cohort(spec_path: Path, secret: bytes, min_cell_size: int) -> DepositSummary:
    """Validate the cohort at `spec_path`, and return the summary that its registration sends.

    Unlike a deposit's, it has no exact event count and no fingerprints.
    """
    summary = summarize_deposit(read_deposit(spec_path, secret), ignore_progress, min_cell_size=min_cell_size)
    return summary.model_copy(update={"exact_totals": summary.totals, "sketches": []})


def register_cohort(
    client: Client, home: Path, spec_path: Path, *, min_cell_size: int, registry_keys: list[str]
) -> SiteState:
    """Register the cohort at `spec_path`, and create its directory in `home`."""
    secret, signer = secrets.token_bytes(32), Signer.generate(KEY_NAME)
    summary = summarize_cohort(spec_path, secret, min_cell_size)
    # The keys are stored first, so that the registry never has a cohort whose secret could not be written.
    with open_output_directory(home):
        state = SiteState(Path(mkdtemp(prefix="unregistered-", dir=home)))
    state.save_secret(secret)
    state.save_signer(signer)
    state.save_config(
        SiteConfig(
            server=client.server,
            registry_keys=registry_keys,
            spec_path=spec_path.resolve(),
            spec_document=summary.spec_document,
            file_digests=summary.file_digests,
            totals=summary.totals,
            min_cell_size=min_cell_size,
        )
    )
    body = {"summary": summary.model_dump(mode="json"), "key": str(signer.key), "minimum": min_cell_size}
    cohort_id = _post_and_log(client, state, "sites/", body)["id"]
    return SiteState(state.directory.rename(home / Path(cohort_id).name))


def rotate_key(client: Client, state: SiteState) -> Signer:
    """Replace the signing key of `state`, and return the new one. If this is interrupted, run it again."""
    signer = Signer.generate(KEY_NAME)
    _post_and_log(client, state, f"sites/{state.cohort_id}/rotate-key/", {"key": str(signer.key)})
    state.save_signer(signer)
    return signer


def _post_and_log(client: Client, state: SiteState, path: str, body: dict[str, Any]) -> Any:
    state.log_request(path, body)
    return client.post_json(path, json=body)
