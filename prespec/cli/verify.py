import codecs
import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import DiskFile

if TYPE_CHECKING:
    from audits.core.bundle.verification import TrustAnchors
    from registry.core.ledger.checkpoints import VerifierKey

FAILURE_EXIT_CODE = 1
UNAUTHENTICATED_EXIT_CODE = 3
MAX_TEXT_BYTES = 8 * 2**20

VERIFIED_MESSAGE = "Verified: this is what the holder of that key entered in its ledger, in that order."
VERIFIED_ANONYMOUS_MESSAGE = (
    "Verified: the holder of that key signed these files. Their ledger order is attested, not proven."
)
UNAUTHENTICATED_MESSAGE = """\
Consistent, but not authenticated: anyone can create a self-consistent file. To authenticate this one,
run the command again with --key and the registry's key, obtained from a trusted source."""
LIMITATIONS_MESSAGE = """\
It does not prove that the cohorts' data are genuine, that the authors had not seen the outcomes elsewhere, that the
ledger has no further entry about the study, or that the study is valid. For the last, read the report's audit."""
LOCK_VERIFIED_MESSAGE = "Verified: the holder of that key entered this lock in its ledger."
LOCK_LIMITATIONS_MESSAGE = """\
The time is the registry's own. The receipt does not show later amendments or results, or that the ledger still contains
the lock. For those, verify the study's bundle with this receipt as --checkpoint."""

_PREFIX_BYTES = 256
_PATH_TYPE = click.Path(path_type=Path)


@click.command()
@click.argument("bundle", type=_PATH_TYPE)
@click.option("--key", "keys", multiple=True, metavar="KEY", help="The registry's key, or a file of its keys.")
@click.option(
    "--checkpoint", type=_PATH_TYPE, help="An earlier checkpoint or lock receipt that the ledger must extend."
)
@click.option("--authority", type=_PATH_TYPE, help="The certificates (PEM) of the registry's time-stamping authority.")
@click.option("--site-key", "site_keys", multiple=True, metavar="KEY", help="The key of a site that ran the plan.")
def command(
    bundle: Path, keys: tuple[str, ...], checkpoint: Path | None, authority: Path | None, site_keys: tuple[str, ...]
) -> None:
    """Check a study's bundle, a lock's receipt or a journal check's receipt, offline.

    The exit status is 0 if it verifies, 1 if it does not, 2 for bad input, and 3 if the file is consistent but no
    --key was given to authenticate it.
    """
    from audits.core.bundle.verification import TrustAnchors, VerificationError
    from audits.core.claims.receipts import RECEIPT_HEADER

    trust_anchors = TrustAnchors(
        keys=[key for text in keys for key in _parse_keys(text)],
        checkpoint=_read_checkpoint(checkpoint) if checkpoint else None,
        authority_pem=_read_certificates(authority) if authority else None,
        site_keys=[key for text in site_keys for key in _parse_keys(text)],
    )
    with DiskFile(bundle).open() as stream:
        prefix = stream.read(_PREFIX_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    try:
        if prefix.startswith(RECEIPT_HEADER.strip().encode()):
            _verify_check_receipt(bundle, trust_anchors)
        elif prefix.startswith(b"{"):
            _verify_lock_receipt(bundle, trust_anchors)
        else:
            _verify_bundle(bundle, trust_anchors)
    except VerificationError as error:
        click.echo(f"{'FAILED':<12} {error}")
        click.echo("\nVerification failed. Do not rely on this file.", err=True)
        raise SystemExit(FAILURE_EXIT_CODE) from None
    if not trust_anchors.keys:
        raise SystemExit(UNAUTHENTICATED_EXIT_CODE)


def _verify_bundle(path: Path, trust_anchors: "TrustAnchors") -> None:
    from audits.core.bundle.archive import unpack_archive
    from audits.core.bundle.file_format import LEDGER_FILE_NAME
    from audits.core.bundle.verification import verify_bundle

    members = unpack_archive(DiskFile(path))
    for step in verify_bundle(members, trust_anchors):
        click.echo(f"{step.status:<12} {step.text}")
    verified_message = VERIFIED_MESSAGE if LEDGER_FILE_NAME in dict(members) else VERIFIED_ANONYMOUS_MESSAGE
    click.echo(f"\n{verified_message if trust_anchors.keys else UNAUTHENTICATED_MESSAGE}\n{LIMITATIONS_MESSAGE}")


def _verify_lock_receipt(path: Path, trust_anchors: "TrustAnchors") -> None:
    from audits.core.bundle.verification import verify_lock_receipt
    from registry.core.ledger.lock_receipt import LockReceipt

    try:
        receipt = LockReceipt.model_validate_json(_read_text(path))
    except ValueError:
        message = "The file is not a bundle or a complete lock receipt."
        hint = "Download it again from the study's page."
        raise InputError(Problem("not-a-receipt", message, hint, str(path))) from None
    _reject_bundle_options(path, trust_anchors)
    for step in verify_lock_receipt(receipt, trust_anchors.keys):
        click.echo(f"{step.status:<12} {step.text}")
    click.echo(f"\n{LOCK_VERIFIED_MESSAGE if trust_anchors.keys else UNAUTHENTICATED_MESSAGE}")
    click.echo(LOCK_LIMITATIONS_MESSAGE)


def _verify_check_receipt(path: Path, trust_anchors: "TrustAnchors") -> None:
    from audits.core.bundle.verification import VerificationError
    from audits.core.claims.receipts import DocumentReceipt, verify_receipt
    from registry.core.ledger.checkpoints import NoteError

    if not trust_anchors.keys:
        raise InputError(
            Problem("no-key", "A receipt contains no public key.", "Pass the registry's key with --key.", str(path))
        )
    _reject_bundle_options(path, trust_anchors)
    try:
        receipt = verify_receipt(_read_text(path), trust_anchors.keys)
    except NoteError as error:
        raise VerificationError(f"{path}: {error}") from None
    click.echo(receipt.answer.format_text())
    click.echo(f"\nVerified: the holder of that key signed this result at {receipt.checked_at:%Y-%m-%d %H:%M} UTC.")
    if isinstance(receipt, DocumentReceipt):
        click.echo(f"It applies to the file whose SHA-256 digest is {receipt.file.sha256}.")
    else:
        click.echo("It does not prove that the claims in the receipt are those that the manuscript prints.")


def _reject_bundle_options(path: Path, trust_anchors: "TrustAnchors") -> None:
    if trust_anchors.checkpoint or trust_anchors.authority_pem or trust_anchors.site_keys:
        message = "A receipt contains no proof that --checkpoint, --authority or --site-key could check."
        raise InputError(Problem("not-a-bundle", message, "Use them on the study's bundle.", str(path)))


def _parse_keys(text: str) -> list["VerifierKey"]:
    from registry.core.ledger.checkpoints import NoteError, VerifierKey

    try:
        return [VerifierKey.parse(line) for line in text.split() or [text]]
    except NoteError:
        pass
    try:
        return [VerifierKey.parse(line) for line in _read_text(Path(text)).split() or [""]]
    except (NoteError, InputError):
        message = "--key is neither a key in the form name+id+base64 nor a file of such keys."
        raise InputError(Problem("bad-key", message, "Copy it from the registry's ledger page.", key="--key")) from None


def _read_checkpoint(path: Path) -> str:
    """Return the signed checkpoint in `path`, which is a checkpoint file or a JSON lock receipt."""
    text = _read_text(path)
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        text = str(json.loads(text)["checkpoint"])
    if "\n\n— " not in text:
        hint = "Pass a lock receipt, or the response of /api/v1/ledger/checkpoint."
        raise InputError(Problem("bad-checkpoint", "The file contains no signed checkpoint.", hint, str(path)))
    return text


def _read_certificates(path: Path) -> bytes:
    from cryptography import x509

    pem = _read_text(path).encode()
    try:
        x509.load_pem_x509_certificates(pem)
    except ValueError:
        hint = "Pass the authority's root certificate. `openssl x509 -inform der -in FILE` converts a binary one."
        raise InputError(Problem("bad-authority", "The file contains no PEM certificate.", hint, str(path))) from None
    return pem


def _read_text(path: Path) -> str:
    """Return the text of `path` as it was signed: no byte order mark, LF line endings and one final newline."""
    with DiskFile(path).open() as stream:
        content = stream.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise InputError(Problem("too-large", f"The file is larger than {MAX_TEXT_BYTES >> 20} MiB.", file=str(path)))
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").rstrip("\n") + "\n"
