"""The bundle format. Existing bundles must stay verifiable, so any change needs a new version."""

import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Annotated, Any

from pydantic import AliasPath, Base64Bytes, ConfigDict, Field

from audits.core.bundle.ledger_order import LedgerHistory
from audits.core.history import DepositOrder
from registry.core.base.frozen_model import FrozenModel
from registry.core.ledger.entry import Hex, Opening

FORMAT_HEADER = "prespec bundle v1"
EXTENDED_FORMAT_HEADER = "prespec bundle v2"
"""Version 2 adds `DEPOSITS_FILE_NAME` and sites/. Only a study with a planned or site-held cohort uses it."""

MANIFEST_FILE_NAME = "manifest.txt"
KEYS_FILE_NAME = "keys.txt"
LEDGER_FILE_NAME = "ledger.json"
DEPOSITS_FILE_NAME = "deposits.json"
CHECKPOINT_FILE_NAME = "checkpoint.txt"
REPORT_FILE_NAME = "report.pdf"
RESULTS_FILE_NAME = "results.json"
ANONYMOUS_RESULTS_FILE_NAME = "results-anonymous.json"
README_FILE_NAME = "README.txt"

LOCKED_ROLES = ("plan", "signature", "comparator")
MAX_TEXT_BYTES = 8 * 2**20
"""The size limit for the manifest, keys, checkpoint and ledger members."""

HexProof = Annotated[list[Hex], Field(max_length=64)]


class BundleModel(FrozenModel):
    model_config = ConfigDict(extra="forbid")


class ProvenEntry(BundleModel):
    leaf: str
    """The entry, exactly as it was hashed."""
    proof: HexProof
    """The entry's inclusion proof under `checkpoint.txt`."""
    openings: dict[str, Opening]


class StampedCheckpoint(BundleModel):
    note: str
    response: Base64Bytes
    """The authority's RFC 3161 response, over the note."""


class Ledger(BundleModel):
    """The schema of ledger.json."""

    study: str
    anonymous: bool
    """The documents, and the openings of their digests, are withheld. New anonymous bundles have their own format."""
    entries: Annotated[list[ProvenEntry], Field(max_length=10_000)]
    consistency: Annotated[dict[int, HexProof], Field(max_length=20_000)]
    """Consistency proofs to `checkpoint.txt`, keyed by the earlier ledger size."""
    stamps: Annotated[list[StampedCheckpoint], Field(max_length=1000)]


class PlannedCohort(BundleModel):
    id: str
    spec: dict[str, Any]
    """The planned cohort.yaml. The planned digest covers this and `id`."""
    entries: Annotated[list[ProvenEntry], Field(max_length=10_000)]
    """The cohort's registration, every upload, and its acceptance."""


class Deposits(BundleModel):
    """The schema of deposits.json."""

    cohorts: Annotated[list[PlannedCohort], Field(max_length=1000)]


class ResultsOutline(FrozenModel):
    """The fields of results.json that the verifier reads."""

    post_hoc: bool = Field(False, validation_alias=AliasPath("history", "post_hoc"))
    deposit_orders: list[DepositOrder] = Field([], validation_alias=AliasPath("history", "deposit_orders"))


def get_document_paths(ledger_history: LedgerHistory) -> dict[str, tuple[int, str]]:
    """Map each document's path in the bundle to its entry's index in `ledger_history` and its role in that entry."""
    paths = {RESULTS_FILE_NAME: (ledger_history.reports[0].index, "results")} if ledger_history.reports else {}
    for version, lock in enumerate(ledger_history.locks, 1):
        directory = "" if lock is ledger_history.locks[-1] else f"versions/{version}/"
        paths |= {f"{directory}{role}.json": (lock.index, role) for role in LOCKED_ROLES if role in lock.digests}
    return paths


def format_manifest(files: Mapping[str, bytes], header: str = FORMAT_HEADER) -> str:
    """Return the manifest text: `header`, then one line in `sha256sum` format for each of `files` (content by name)."""
    return "".join([f"{header}\n", *(f"{sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))])


def parse_manifest(manifest: str) -> dict[str, str]:
    return {name: digest for digest, name in re.findall(r"^([0-9a-f]{64})  (.+)$", manifest, re.MULTILINE)}
