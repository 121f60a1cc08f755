"""Assembly and signing of a bundle."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import rfc8785

from audits.core.bundle import file_format
from audits.core.bundle.archive import pack_archive
from audits.core.bundle.ledger_order import LedgerHistory
from audits.core.bundle.site_results import format_answer_path
from registry.core.ledger.checkpoints import Checkpoint, Signer, VerifierKey
from registry.core.ledger.entry import Entry, Opening
from registry.core.ledger.merkle import Tree

README_TEXT = """\
This is the record of one study in a Prespec registry, with proofs from the registry's ledger.

To check it with no server:

    prespec verify bundle.zip --key KEY

Take KEY from a source that you trust, such as the registry's site. keys.txt alone does not authenticate the bundle.
"""


@dataclass(frozen=True)
class PlannedCohortContents:
    id: str
    spec: Mapping[str, Any]
    leaves: Sequence[bytes]
    openings: Mapping[int, Mapping[str, Opening]]


@dataclass(frozen=True)
class BundleContents:
    """The registry's inputs to `write_bundle`."""

    study: str
    leaves: Sequence[bytes]
    """The study's ledger entries, in order."""
    openings: Mapping[int, Mapping[str, Opening]]
    documents: Mapping[str, bytes]
    """Every locked document and the results, in RFC 8785 form, by digest."""
    checkpoint: str
    tree: Tree
    """The Merkle tree at the checkpoint's size."""
    stamps: Sequence[tuple[str, bytes]] = ()
    """Earlier checkpoints, each with an authority's response."""
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    """Files that are not in the ledger, such as the report."""
    planned_cohorts: Sequence[PlannedCohortContents] = ()
    site_answers: Mapping[str, Any] = field(default_factory=dict)
    """The signed message of each site, by cohort id."""


def write_bundle(
    contents: BundleContents, signer: Signer, keys: Sequence[VerifierKey], since: Iterable[int] = ()
) -> bytes:
    """Return the zip archive of `contents`, signed by `signer`.

    `keys` are all the registry's past and current public keys. `since` lists additional ledger sizes for which to
    include consistency proofs.
    """
    entries = [Entry.model_validate_json(leaf) for leaf in contents.leaves]
    ledger_history = LedgerHistory(entries, contents.openings)
    notes = [
        *(note for note, _ in contents.stamps),
        *(answer["document"]["checkpoint"] for answer in contents.site_answers.values()),
    ]
    earlier_sizes = [Checkpoint.from_signed_note(note, keys).size for note in notes]
    # A receipt contains the checkpoint signed with its entry, so each of those sizes gets a consistency proof.
    sizes = {*since, *earlier_sizes, *(entry.index + 1 for entry in entries)}
    files = {
        **contents.attachments,
        file_format.README_FILE_NAME: README_TEXT.encode(),
        file_format.KEYS_FILE_NAME: "".join(f"{key}\n" for key in keys).encode(),
        file_format.CHECKPOINT_FILE_NAME: contents.checkpoint.encode(),
        file_format.LEDGER_FILE_NAME: _build_ledger(contents, sorted(sizes)).model_dump_json(indent=1).encode(),
    }
    for path, (index, role) in file_format.get_document_paths(ledger_history).items():
        files[path] = contents.documents[contents.openings[index][role].digest]
    files |= {format_answer_path(pk): rfc8785.dumps(answer) for pk, answer in contents.site_answers.items()}
    is_extended = contents.planned_cohorts or contents.site_answers
    header = file_format.EXTENDED_FORMAT_HEADER if is_extended else file_format.FORMAT_HEADER
    if contents.planned_cohorts:
        files[file_format.DEPOSITS_FILE_NAME] = _build_deposits(contents).model_dump_json(indent=1).encode()
    manifest = signer.sign(file_format.format_manifest(files, header))
    return pack_archive(files | {file_format.MANIFEST_FILE_NAME: manifest.encode()})


def _build_deposits(contents: BundleContents) -> file_format.Deposits:
    return file_format.Deposits(
        cohorts=[
            file_format.PlannedCohort(
                id=cohort.id,
                spec=dict(cohort.spec),
                entries=_prove_entries(contents.tree, cohort.leaves, cohort.openings),
            )
            for cohort in contents.planned_cohorts
        ]
    )


def _prove_entries(
    tree: Tree, leaves: Sequence[bytes], openings: Mapping[int, Mapping[str, Opening]]
) -> list[file_format.ProvenEntry]:
    indices = [Entry.model_validate_json(leaf).index for leaf in leaves]
    proofs = tree.build_inclusion_proofs(indices)
    return [
        file_format.ProvenEntry(
            leaf=leaf.decode(),
            proof=[node_hash.hex() for node_hash in proofs[index]],
            openings=dict(openings.get(index, {})),
        )
        for leaf, index in zip(leaves, indices, strict=True)
    ]


def _build_ledger(contents: BundleContents, sizes: Iterable[int]) -> file_format.Ledger:
    return file_format.Ledger(
        study=contents.study,
        anonymous=False,
        entries=_prove_entries(contents.tree, contents.leaves, contents.openings),
        consistency={
            size: [node_hash.hex() for node_hash in proof]
            for size, proof in contents.tree.build_consistency_proofs(sizes).items()
        },
        stamps=[
            file_format.StampedCheckpoint(note=note, response=b64encode(timestamp_response))
            for note, timestamp_response in contents.stamps
        ],
    )
