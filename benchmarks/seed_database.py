"""Bulk seeding of a registry database, with a valid Merkle tree and a signed checkpoint."""

from copy import copy
from itertools import islice
from typing import Any, TypeVar

from django.db import connection, models
from django.utils import timezone

from evaluations.models import Evaluation
from registry import keys, ledger
from registry.core.ledger import checkpoints, merkle
from registry.core.ledger.digests import compute_digest
from registry.core.ledger.entry import Entry
from registry.models import Checkpoint, Event, LedgerEntry, Node, Plan, Signature, Study

M = TypeVar("M", bound=models.Model)
CHUNK_SIZE = 1000


def copy_study(original_id: str, study_count: int, reported_count: int) -> list[str]:
    """Create `study_count` copies of the study `original_id`, each with its own signature and ledger entries.

    Return the ids of the `reported_count` copies that are reported. The others are locked.
    """
    study = Study.objects.get(pk=original_id)
    entries, ids = list(LedgerEntry.objects.filter(subject=original_id)), []
    nodes = dict(Node.objects.values_list("position", "hash"))
    for start in range(0, study_count, CHUNK_SIZE):
        study_numbers = range(start, min(start + CHUNK_SIZE, study_count))
        with ledger.write_transaction():
            copies = _copy_rows(
                study, {number: number % (study_count // reported_count) == 0 for number in study_numbers}
            )
            _append_entries(
                [
                    (study_copy.pk, entry)
                    for study_copy in copies
                    for entry in (entries if study_copy.ended_at else entries[:1])
                ],
                nodes,
            )
        ids += [study_copy.pk for study_copy in copies if study_copy.ended_at]
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")
        cursor.execute("CHECKPOINT")
    return ids


def _copy_rows(study: Study, is_reported: dict[int, bool]) -> list[Study]:
    signatures, plans, studies = [], [], []
    for number, has_report in is_reported.items():
        name, unique_digest = f"{number // 10**5:05}-{number % 10**5:05}", compute_digest(number)
        signatures.append(
            _copy_with(
                study.signature,
                id=f"SG-{name}",
                digest=unique_digest,
                function_digest=unique_digest,
                inputs_digest=unique_digest,
            )
        )
        foreign_keys = {"signature_id": f"SG-{name}"}
        plans.append(
            _copy_with(study.current_plan, id=10**6 + number, study_id=f"PS-{name}", entry_id=None, **foreign_keys)
        )
        state_fields = (
            {} if has_report else {"state": "locked", "unblinded_at": None, "ended_at": None, "success": None}
        )
        studies.append(_copy_with(study, id=f"PS-{name}", plan_id=10**6 + number, **foreign_keys, **state_fields))
    Signature.objects.bulk_create(signatures)
    Plan.objects.bulk_create(plans)
    Study.objects.bulk_create(studies)
    Evaluation.objects.bulk_create(
        _copy_with(study.evaluation, study_id=study_copy.pk) for study_copy in studies if study_copy.ended_at
    )
    return studies


def _copy_with(row: M, **columns: Any) -> M:
    row_copy = copy(row)
    for name, value in columns.items():
        setattr(row_copy, name, value)
    return row_copy


def _append_entries(originals: list[tuple[str, LedgerEntry]], nodes: dict[int, bytes]) -> None:
    """Append copies of `originals` to the ledger like `ledger.append_entry`, but sign only one checkpoint.

    `originals` are (new subject, entry) pairs. `nodes` holds the Merkle tree's nodes, and is updated in place.
    """
    size, initial_node_count, rows = ledger.get_latest_checkpoint().size, len(nodes), []
    for index, (subject, original_subject) in enumerate(originals, start=size):
        changes = {"index": index, "subject": subject, "time": timezone.now()}
        leaf = Entry.model_validate_json(bytes(original_subject.leaf)).model_copy(update=changes).encode_leaf()
        added_nodes, root = merkle.Tree(index, lambda _: nodes).compute_append(leaf)
        nodes.update(added_nodes)
        rows.append(_copy_with(original_subject, leaf=leaf, **changes))
    LedgerEntry.objects.bulk_create(rows)
    Node.objects.bulk_create(Node(*node) for node in islice(nodes.items(), initial_node_count, None))
    signer, size = keys.load_signer(), size + len(rows)
    Checkpoint.objects.create(
        size=size, note=signer.sign(checkpoints.Checkpoint(signer.name, size, root).format_text())
    )


@ledger.write_transaction()
def extend_ledger(size: int) -> None:
    """Extend the ledger to `size` entries with copies of its last entry for other cohorts.

    The Merkle tree is built level by level.
    """
    leaves = [bytes(leaf) for leaf in LedgerEntry.objects.values_list("leaf", flat=True)]
    filler_indices = range(len(leaves), size - 1)
    hashes, width = [merkle.hash_leaf(leaf) for leaf in (*leaves, *leaves[-1:] * len(filler_indices))], 1
    with connection.cursor() as cursor:
        cursor.executemany(
            'INSERT INTO registry_ledgerentry ("index", leaf, time, event, subject, openings)'
            " VALUES (%s, %s, '2020-01-01', 'cohort-decrypted', %s, '{}')",
            ((index, leaves[-1], f"CO-{index // 10}") for index in filler_indices),
        )
        while hashes:
            new_nodes = ((index, value) for index, value in enumerate(hashes) if (index + 1) * width > len(leaves))
            rows = ((2 * index * width + width - 1, value) for index, value in new_nodes)
            cursor.executemany("INSERT INTO registry_node (position, hash) VALUES (%s, %s)", rows)
            hashes, width = list(map(merkle.hash_node, hashes[::2], hashes[1::2])), 2 * width
    ledger.append_entry(Event.COHORT_DECRYPTED, "CO-0")
