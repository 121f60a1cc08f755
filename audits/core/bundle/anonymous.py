"""The bundle of an anonymous review link. It has no ledger entry, because an entry names the study."""

from collections.abc import Mapping, Sequence

from audits.core.bundle import file_format
from audits.core.bundle.archive import pack_archive
from registry.core.ledger.checkpoints import Signer, VerifierKey

FORMAT_HEADER = "prespec bundle anonymous v1"
STATEMENT_FILE_NAME = "statement.json"
README_TEXT = """\
This is the anonymous view of one study in a Prespec registry, signed by the registry.

To check the signature with no server:

    prespec verify bundle.zip --key KEY

It has no proofs from the ledger, because they would identify the study. The study's own bundle has them.
"""


class Statement(file_format.BundleModel):
    """The schema of statement.json: the registry's attestation of the order of the study's ledger entries."""

    review: str
    plan_versions: int
    reported: bool
    order_valid: bool
    """Whether the entries show one plan locked, then approved, then run at most once."""


def write_anonymous_bundle(
    statement: Statement, attachments: Mapping[str, bytes], signer: Signer, keys: Sequence[VerifierKey]
) -> bytes:
    files = {
        **attachments,
        file_format.README_FILE_NAME: README_TEXT.encode(),
        file_format.KEYS_FILE_NAME: "".join(f"{key}\n" for key in keys).encode(),
        STATEMENT_FILE_NAME: statement.model_dump_json(indent=1).encode(),
    }
    return pack_archive(
        files
        | {file_format.MANIFEST_FILE_NAME: signer.sign(file_format.format_manifest(files, FORMAT_HEADER)).encode()}
    )
