"""The offline verifier of bundles and lock receipts. The steps of `verify_bundle` are numbered as in docs/bundle.md."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from typing import Literal, NamedTuple

from audits.core.bundle import anonymous as anonymous_format
from audits.core.bundle import deposit_order, file_format, site_results
from audits.core.bundle.ledger_order import LOCK_EVENTS, LedgerHistory
from registry.core.base.errors import InputError, Problem
from registry.core.ledger import merkle
from registry.core.ledger.checkpoints import Checkpoint, NoteError, VerifierKey, verify_note
from registry.core.ledger.digests import compute_digest
from registry.core.ledger.entry import Entry
from registry.core.ledger.lock_receipt import LockReceipt
from registry.core.ledger.timestamps import TimestampError, verify_timestamp

BundleFiles = Mapping[str, bytes]


class VerificationError(Exception):
    """Raised when a bundle or a receipt fails a verification step."""


class VerificationStep(NamedTuple):
    status: Literal["ok", "not checked", "note"]
    text: str


_POST_HOC_STEP = VerificationStep(
    "note", "The results say that the study is post hoc: an earlier study had unblinded its cohort."
)


@dataclass(frozen=True)
class TrustAnchors:
    """Trust anchors that the user supplies from outside the bundle."""

    keys: Sequence[VerifierKey] = ()
    checkpoint: str | None = None
    """An earlier checkpoint that the user saved."""
    authority_pem: bytes | None = None
    site_keys: Sequence[VerifierKey] = ()


def verify_bundle(members: Sequence[tuple[str, bytes]], trust_anchors: TrustAnchors) -> Iterator[VerificationStep]:
    """Yield each verification step of `members` as it passes. Raise `VerificationError` at the first failure.

    `members` are the bundle's (name, content) pairs. If `trust_anchors` has no keys, the bundle's own are used.
    """
    files = dict(members)
    with _convert_parse_errors(file_format.KEYS_FILE_NAME):
        bundle_keys = [VerifierKey.parse(line) for line in _read_text(files, file_format.KEYS_FILE_NAME).splitlines()]

    # 1. The registry signed the manifest.
    with _convert_parse_errors(file_format.MANIFEST_FILE_NAME):
        manifest = verify_note(_read_text(files, file_format.MANIFEST_FILE_NAME), trust_anchors.keys or bundle_keys)
    _require_known_format(manifest)
    if trust_anchors.keys:
        yield VerificationStep("ok", "The manifest is signed by a key that you gave.")
    else:
        yield VerificationStep("not checked", "Who signed it. With no --key, the bundle's own keys were used.")

    # 2. The files match the manifest. This authenticates keys.txt, including retired keys.
    _require_manifest_match(members, manifest)
    yield VerificationStep("ok", f"The {len(files) - 1} files are those that the manifest lists, unchanged.")

    if manifest.startswith(f"{anonymous_format.FORMAT_HEADER}\n"):
        yield from _verify_statement(files)
        return

    # 3. The registry signed the checkpoint.
    with _convert_parse_errors(file_format.CHECKPOINT_FILE_NAME):
        checkpoint = Checkpoint.from_signed_note(_read_text(files, file_format.CHECKPOINT_FILE_NAME), bundle_keys)
    yield VerificationStep("ok", f"The checkpoint of {checkpoint.origin!a}, at {checkpoint.size} entries, is signed.")

    # 4. Each entry is about this study, and is in the ledger under that checkpoint.
    with _convert_parse_errors(file_format.LEDGER_FILE_NAME):
        ledger = file_format.Ledger.model_validate_json(_read_text(files, file_format.LEDGER_FILE_NAME))
        ledger_history = verify_entries(ledger.study, ledger.entries, checkpoint)
    yield VerificationStep("ok", f"The {len(ledger.entries)} entries about {ledger.study!a} are in that ledger.")

    # 5. The plan was locked, then approved, then run.
    _require_condition(not ledger_history.find_order_error(), ledger_history.find_order_error())
    yield _describe_order(ledger_history)

    # 6. Each document is the one whose salted digest is in its entry. Planned cohorts were deposited after the lock,
    # and each site signed its results.
    _require_condition(not ledger_history.find_opening_error(), ledger_history.find_opening_error())
    yield from _verify_documents(files, ledger_history, anonymous=ledger.anonymous)
    if _read_results_outline(files).post_hoc:
        yield _POST_HOC_STEP
    yield from _verify_deposit_order(files, ledger_history, checkpoint)
    yield from _verify_site_results(files, ledger, ledger_history, checkpoint, bundle_keys, trust_anchors.site_keys)

    # 7. An external authority timestamped the lock.
    yield _verify_timestamps(ledger, checkpoint, ledger_history, bundle_keys, trust_anchors.authority_pem)

    # 8. The ledger is consistent with the user's earlier checkpoint.
    if trust_anchors.checkpoint is None:
        yield VerificationStep(
            "not checked", "That the ledger was never rewritten. Give an earlier checkpoint with --checkpoint."
        )
    else:
        with _convert_parse_errors("the --checkpoint file"):
            earlier_checkpoint = Checkpoint.from_signed_note(
                trust_anchors.checkpoint, [*bundle_keys, *trust_anchors.keys]
            )
        _require_consistency(earlier_checkpoint, checkpoint, ledger)
        yield VerificationStep(
            "ok", f"The ledger has only grown since your checkpoint, at {earlier_checkpoint.size} entries."
        )


def verify_lock_receipt(receipt: LockReceipt, trusted_keys: Sequence[VerifierKey]) -> Iterator[VerificationStep]:
    """Yield each verification step of `receipt` as it passes. Raise `VerificationError` at the first failure.

    If `trusted_keys` is empty, the receipt's own keys are used, so the signer is not authenticated.
    """
    with _convert_parse_errors("the receipt's checkpoint"):
        keys = trusted_keys or [VerifierKey.parse(key) for key in receipt.keys]
        checkpoint = Checkpoint.from_signed_note(receipt.checkpoint, keys)
    if trusted_keys:
        yield VerificationStep("ok", f"The checkpoint of {checkpoint.origin!a} is signed by a key that you gave.")
    else:
        yield VerificationStep("not checked", "Who signed it. With no --key, the receipt's own keys were used.")

    with _convert_parse_errors("the receipt's entry"):
        proven_entry = file_format.ProvenEntry(leaf=receipt.entry, proof=receipt.proof, openings=receipt.openings)
        ledger_history = verify_entries(receipt.study, [proven_entry], checkpoint)
    [entry] = ledger_history.entries
    _require_condition(entry.index == receipt.index, f"The entry's index is {entry.index}, not {receipt.index}.")
    is_amendment = receipt.version > 1
    _require_condition(
        receipt.version >= 1 and entry.event == LOCK_EVENTS[is_amendment],
        f"Entry {entry.index} does not lock version {receipt.version} of a plan.",
    )
    subject = "An amendment" if is_amendment else "The plan"
    yield VerificationStep("ok", f"{subject} of {entry.subject!a} was locked at {_format_entry_time(entry)}.")

    _require_condition(not ledger_history.find_opening_error(), ledger_history.find_opening_error())
    for role in entry.digests:
        digest = ledger_history.get_digest(entry, role)
        _require_condition(digest is not None, f"The digest of {role!a} was removed from the receipt.")
        yield VerificationStep("ok", f"The entry contains the digest of {role!a}: {digest}")
    if is_amendment:
        yield VerificationStep("not checked", f"That it is version {receipt.version}. The study's bundle proves that.")


def _require_known_format(manifest: str) -> None:
    header = manifest.partition("\n")[0]
    _require_condition(
        header.startswith("prespec bundle "), f"{file_format.MANIFEST_FILE_NAME} is signed, but it is not a manifest."
    )
    if header not in (file_format.FORMAT_HEADER, file_format.EXTENDED_FORMAT_HEADER, anonymous_format.FORMAT_HEADER):
        raise InputError(
            Problem("unknown-format", f"The bundle's format is {header!a}.", "Upgrade Prespec to verify it.")
        )


def _verify_statement(files: BundleFiles) -> Iterator[VerificationStep]:
    _require_condition(
        file_format.LEDGER_FILE_NAME not in files,
        f"{file_format.LEDGER_FILE_NAME} is not allowed in an anonymous bundle.",
    )
    with _convert_parse_errors(anonymous_format.STATEMENT_FILE_NAME):
        statement = anonymous_format.Statement.model_validate_json(
            _read_text(files, anonymous_format.STATEMENT_FILE_NAME)
        )
    _require_condition(
        statement.order_valid, "The registry states that the study's ledger entries are not in a valid order."
    )
    result = "then approved, then run once" if statement.reported else "and has no results"
    yield VerificationStep(
        "note", f"The registry states that version {statement.plan_versions} of the plan was locked, {result}."
    )
    results_outline = _read_results_outline(files)
    if results_outline.post_hoc:
        yield _POST_HOC_STEP
    if any(cohort.order == "locked-first" for cohort in results_outline.deposit_orders):
        yield VerificationStep("note", "The registry states that the lock preceded the deposit of a planned cohort.")
    yield VerificationStep(
        "not checked", "The ledger's entries, proofs and time stamps: withheld from this anonymous bundle."
    )


def _require_manifest_match(members: Sequence[tuple[str, bytes]], manifest: str) -> None:
    manifest_digests, counts = file_format.parse_manifest(manifest), Counter(name for name, _ in members)
    for name, content in members:
        _require_condition(counts[name] == 1, f"{name!a} is in the bundle twice.")
        if name != file_format.MANIFEST_FILE_NAME:
            _require_condition(name in manifest_digests, f"{name!a} was added to the bundle.")
            _require_condition(sha256(content).hexdigest() == manifest_digests[name], f"{name!a} was changed.")
    for name in manifest_digests:
        _require_condition(name in counts, f"{name!a} was removed from the bundle.")


def verify_entries(
    subject_id: str,
    proven_entries: Sequence[file_format.ProvenEntry],
    checkpoint: Checkpoint,
    subject_kind: str = "study",
) -> LedgerHistory:
    entries, openings = [], {}
    for proven_entry in proven_entries:
        entry = Entry.model_validate_json(proven_entry.leaf)
        is_included = merkle.is_included(
            leaf=merkle.hash_leaf(proven_entry.leaf.encode()),
            index=entry.index,
            proof=_decode_proof(proven_entry.proof),
            size=checkpoint.size,
            root=checkpoint.root,
        )
        _require_condition(is_included, f"Entry {entry.index} is not in the ledger under the checkpoint.")
        _require_condition(entry.subject == subject_id, f"Entry {entry.index} refers to another {subject_kind}.")
        entries.append(entry)
        openings[entry.index] = proven_entry.openings
    return LedgerHistory(entries, openings)


def _describe_order(ledger_history: LedgerHistory) -> VerificationStep:
    lock_text = (
        f"Version {len(ledger_history.locks)} of the plan was locked at {_format_entry_time(ledger_history.locks[-1])}"
    )
    if not ledger_history.reports:
        return VerificationStep(
            "not checked", f"That the lock precedes the unblinding: there are no results. {lock_text}."
        )
    return VerificationStep(
        "ok", f"{lock_text}, before its unblinding was approved at {_format_entry_time(ledger_history.approvals[-1])}."
    )


def _verify_documents(
    files: BundleFiles, ledger_history: LedgerHistory, *, anonymous: bool
) -> Iterator[VerificationStep]:
    paths = file_format.get_document_paths(ledger_history)
    metadata_names = {
        file_format.MANIFEST_FILE_NAME,
        file_format.KEYS_FILE_NAME,
        file_format.LEDGER_FILE_NAME,
        file_format.DEPOSITS_FILE_NAME,
        file_format.CHECKPOINT_FILE_NAME,
        file_format.README_FILE_NAME,
        *(run.path for run in _list_site_runs(files) if run.key),
    }
    attachment_names = sorted(files.keys() - metadata_names - paths.keys())
    for name in attachment_names:
        is_allowed = name == file_format.REPORT_FILE_NAME or (
            anonymous and name == file_format.ANONYMOUS_RESULTS_FILE_NAME
        )
        _require_condition(is_allowed and bool(ledger_history.reports), f"{name!a} has no entry in the ledger.")
    withheld_paths = sorted(paths.keys() - files.keys())
    _require_condition(anonymous or not withheld_paths, f"{', '.join(withheld_paths)} must be in the bundle.")
    entries = {entry.index: entry for entry in ledger_history.entries}
    present_paths = sorted(paths.keys() & files.keys())
    for path in present_paths:
        index, role = paths[path]
        is_match = sha256(files[path]).hexdigest() == ledger_history.get_digest(entries[index], role)
        _require_condition(is_match, f"{path} is not the document in ledger entry {index}.")
    if present_paths:
        yield VerificationStep("ok", f"The ledger holds the digests of {', '.join(present_paths)}.")
    if withheld_paths:
        yield VerificationStep(
            "not checked", f"{', '.join(withheld_paths)}: withheld from this anonymous bundle, with their salts."
        )
    if attachment_names:
        yield VerificationStep(
            "not checked", f"{', '.join(attachment_names)}: covered by the manifest, but not by the ledger."
        )


def _verify_deposit_order(
    files: BundleFiles, study: LedgerHistory, checkpoint: Checkpoint
) -> Iterator[VerificationStep]:
    """Verify the entries of the planned cohorts of `study` under `checkpoint`, and yield their order to its locks."""
    file_name, cohorts = file_format.DEPOSITS_FILE_NAME, []
    with _convert_parse_errors(file_name):
        document = _read_text(files, file_name) if file_name in files else '{"cohorts": []}'
        for cohort in file_format.Deposits.model_validate_json(document).cohorts:
            proven_history = verify_entries(cohort.id, cohort.entries, checkpoint, "cohort")
            cohorts.append(deposit_order.CohortHistory(proven_history.entries, proven_history.openings))
            is_match = cohorts[-1].planned_digest == compute_digest({"id": cohort.id, "spec": cohort.spec})
            _require_condition(is_match, f"The planned cohort {cohort.id!a} is not the one in the ledger.")
    orders = _read_results_outline(files).deposit_orders
    error = deposit_order.find_deposit_error(study, cohorts, orders)
    _require_condition(not error, error)
    for history in cohorts:
        yield _describe_deposit_order(study, history)
    if any(cohort.order == "redeposited" for cohort in orders):
        text = "The results say that a planned cohort's patients had been deposited in another cohort before the lock."
        yield VerificationStep("note", text)


def _describe_deposit_order(study: LedgerHistory, cohort: deposit_order.CohortHistory) -> VerificationStep:
    name = f"the planned cohort {cohort.entries[0].subject!a}"
    upload = cohort.find_first_entry(deposit_order.UPLOAD_EVENT)
    lock = deposit_order.find_last_planned_lock(study, cohort)
    if upload is None:
        return VerificationStep("note", f"The plan was locked against {name}, whose data are not deposited yet.")
    if lock is None:
        return VerificationStep("note", f"The data of {name} were uploaded before the plan was locked.")
    amendment_text = "" if lock is study.locks[-1] else " The plan was amended afterwards."
    return VerificationStep(
        "ok",
        f"Version {study.locks.index(lock) + 1} of the plan was locked before the data of {name} were first deposited, "
        f"at {_format_entry_time(upload)}.{amendment_text}",
    )


def _read_results_outline(files: BundleFiles) -> file_format.ResultsOutline:
    with _convert_parse_errors(file_format.RESULTS_FILE_NAME):
        results = (
            files.get(file_format.RESULTS_FILE_NAME) or files.get(file_format.ANONYMOUS_RESULTS_FILE_NAME) or b"{}"
        )
        return file_format.ResultsOutline.model_validate_json(results)


def _list_site_runs(files: BundleFiles) -> list[site_results.SiteRun]:
    with _convert_parse_errors(file_format.RESULTS_FILE_NAME):
        return list(site_results.iter_site_runs(json.loads(files.get(file_format.RESULTS_FILE_NAME, b"{}"))))


def _verify_site_results(
    files: BundleFiles,
    ledger: file_format.Ledger,
    ledger_history: LedgerHistory,
    checkpoint: Checkpoint,
    registry_keys: Sequence[VerifierKey],
    site_keys: Sequence[VerifierKey],
) -> Iterator[VerificationStep]:
    runs = _list_site_runs(files)
    published_keys = {run.key for run in runs}
    for key in site_keys:
        _require_condition(str(key) in published_keys, f"No results are signed with the site key {key}.")
    for run in runs:
        name = ascii(run.name)[1:-1]
        if not run.key:
            yield VerificationStep("note", f"The registry states that {name} sent no results by the deadline.")
            continue
        _require_condition(run.path in files, f"{run.path!a} is not in the bundle.")
        with _convert_parse_errors(ascii(run.path)):
            answer = site_results.read_signed_answer(files[run.path], run)
            site_checkpoint = Checkpoint.from_signed_note(answer.checkpoint, registry_keys)
            is_unchanged = site_results.is_published_unchanged(
                answer, run, json.loads(files[file_format.RESULTS_FILE_NAME])
            )
        lock = ledger_history.locks[-1]
        _require_condition(
            (answer.study, answer.plan) == (ledger.study, ledger_history.get_digest(lock, "plan"))
            and site_checkpoint.size > lock.index,
            f"{name} signed results for another study or plan.",
        )
        _require_consistency(site_checkpoint, checkpoint, ledger)
        _require_condition(is_unchanged, f"{file_format.RESULTS_FILE_NAME} differs from what {name} signed.")
        if run.key in map(str, site_keys):
            yield VerificationStep("ok", f"{name} signed its results with a key that you gave, and saw this ledger.")
        else:
            yield VerificationStep("ok", f"The results of {name} are signed, and their signer saw this ledger.")
            yield VerificationStep("not checked", f"That {run.key} is the key of {name}. Give it with --site-key.")


def _verify_timestamps(
    ledger: file_format.Ledger,
    checkpoint: Checkpoint,
    ledger_history: LedgerHistory,
    keys: Sequence[VerifierKey],
    authority_pem: bytes | None,
) -> VerificationStep:
    if authority_pem is None:
        hint = "Give the time-stamping authority's certificate with --authority." if ledger.stamps else ""
        return VerificationStep("not checked", f"The times, which are the registry's own. {hint}".strip())
    lock_times = []
    for timestamp in ledger.stamps:
        with _convert_parse_errors("a time stamp"):
            earlier_checkpoint = Checkpoint.from_signed_note(timestamp.note, keys)
            time = verify_timestamp(timestamp.note.encode(), timestamp.response, authority_pem)
        _require_consistency(earlier_checkpoint, checkpoint, ledger)
        if earlier_checkpoint.size > ledger_history.locks[-1].index:
            lock_times.append(time)
    _require_condition(
        bool(lock_times), "The bundle contains no time stamp from after the lock. Verify it without --authority."
    )
    return VerificationStep(
        "ok", f"The authority confirms that the plan had been locked by {_format_time(min(lock_times))}."
    )


def _require_consistency(earlier_checkpoint: Checkpoint, checkpoint: Checkpoint, ledger: file_format.Ledger) -> None:
    _require_condition(
        earlier_checkpoint.origin == checkpoint.origin, "The earlier checkpoint belongs to another ledger."
    )
    _require_condition(
        earlier_checkpoint.size <= checkpoint.size,
        "The --checkpoint file is later than the bundle's. If the bundle is current, entries have been removed.",
    )
    if (earlier_checkpoint.size, earlier_checkpoint.root) == (0, merkle.EMPTY_ROOT):
        return
    if earlier_checkpoint.size not in {*ledger.consistency, checkpoint.size}:
        message = f"The bundle contains no proof from a ledger of {earlier_checkpoint.size} entries."
        raise InputError(
            Problem("no-proof", message, f"Download it again as bundle.zip?since={earlier_checkpoint.size}.")
        )
    is_consistent = merkle.is_consistent(
        earlier_size=earlier_checkpoint.size,
        earlier_root=earlier_checkpoint.root,
        proof=_decode_proof(ledger.consistency.get(earlier_checkpoint.size, [])),
        size=checkpoint.size,
        root=checkpoint.root,
    )
    _require_condition(
        is_consistent, f"The ledger's first {earlier_checkpoint.size} entries have changed. History has been rewritten."
    )


def _require_condition(condition: bool, message: str) -> None:
    if not condition:
        raise VerificationError(message)


@contextmanager
def _convert_parse_errors(source_name: str) -> Iterator[None]:
    try:
        yield
    except (NoteError, TimestampError) as error:
        raise VerificationError(f"{source_name}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise VerificationError(
            f"{source_name}: The content is malformed. It does not match the documented format."
        ) from None


def _read_text(files: BundleFiles, name: str) -> str:
    _require_condition(name in files, f"{name} is not in the bundle.")
    _require_condition(
        len(files[name]) <= file_format.MAX_TEXT_BYTES, f"{name} is larger than {file_format.MAX_TEXT_BYTES} bytes."
    )
    return files[name].decode()


def _decode_proof(proof: Sequence[str]) -> list[bytes]:
    return [bytes.fromhex(node_hash) for node_hash in proof]


def _format_entry_time(entry: Entry) -> str:
    return f"{_format_time(entry.time)} (entry {entry.index})"


def _format_time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
