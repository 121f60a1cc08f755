import hashlib
from datetime import timedelta

import pytest
from django.utils import timezone

from registry import keys, ledger
from registry.core.ledger import merkle
from registry.core.ledger.checkpoints import Checkpoint
from registry.core.ledger.entry import Entry, Opening
from registry.core.ledger.timestamps import verify_timestamp
from registry.models import Event, LedgerEntry, Node, Stamp
from tests.support.timestamp_authority import run_timestamp_authority

pytestmark = pytest.mark.django_db
DIGEST = hashlib.sha256(b"a plan").hexdigest()


def append_entries(count=1):
    return [ledger.append_entry(Event.PLAN_LOCKED, "PS-1", {"plan": DIGEST}) for _ in range(count)]


def verify_checkpoint(checkpoint):
    return Checkpoint.from_signed_note(checkpoint.note, keys.load_public_keys())


def compute_reference_root(leaves):
    if len(leaves) == 1:
        return hashlib.sha256(b"\0" + leaves[0]).digest()
    split = 2 ** ((len(leaves) - 1).bit_length() - 1)
    return hashlib.sha256(
        b"\1" + compute_reference_root(leaves[:split]) + compute_reference_root(leaves[split:])
    ).digest()


def test_checkpoint_covers_every_stored_leaf():
    assert verify_checkpoint(ledger.get_latest_checkpoint()).size == 0
    append_entries(11)
    latest_checkpoint = verify_checkpoint(ledger.get_latest_checkpoint())
    assert latest_checkpoint.size == 11
    assert latest_checkpoint.root == compute_reference_root([bytes(entry.leaf) for entry in LedgerEntry.objects.all()])


def test_receipt_proves_inclusion_and_is_deterministic():
    entry = append_entries(6)[-1]
    receipt = ledger.build_receipt(entry)
    append_entries(3)
    checkpoint = verify_checkpoint(receipt.checkpoint)
    leaf = merkle.hash_leaf(entry.leaf)
    assert merkle.is_included(leaf=leaf, index=5, proof=receipt.proof, size=checkpoint.size, root=checkpoint.root)
    assert ledger.build_receipt(entry) == receipt


def test_leaf_digests_are_salted():
    first_entry, second_entry = append_entries(2)
    commitments = [Entry.model_validate_json(entry.leaf).digests["plan"] for entry in (first_entry, second_entry)]
    assert len({DIGEST, *commitments}) == 3
    assert Opening(**first_entry.openings["plan"]).commitment == commitments[0]


def test_entry_times_increase_when_clock_is_set_back(monkeypatch):
    (first_entry,) = append_entries()
    monkeypatch.setattr(timezone, "now", lambda: first_entry.time - timedelta(days=1))
    assert append_entries()[0].time > first_entry.time


def test_failed_action_appends_no_entry():
    def append_and_raise():
        with ledger.write_transaction():
            append_entries()
            raise RuntimeError

    with pytest.raises(RuntimeError):
        append_and_raise()
    assert ledger.get_latest_checkpoint().size == Node.objects.count() == LedgerEntry.objects.count() == 0


def test_query_count_is_independent_of_ledger_size(django_assert_num_queries, django_assert_max_num_queries):
    append_entries()
    with django_assert_max_num_queries(8) as baseline_queries:
        append_entries()
    size = 2**20 - 1
    LedgerEntry.objects.create(index=size - 1, leaf=b"", time=timezone.now(), openings={})
    Node.objects.bulk_create(Node(position, bytes(32)) for position in merkle._list_subtree_positions(range(size)))
    with django_assert_num_queries(len(baseline_queries)):
        (entry,) = append_entries()
    with django_assert_num_queries(2):
        receipt = ledger.build_receipt(entry)
    root = verify_checkpoint(receipt.checkpoint).root
    assert merkle.is_included(leaf=merkle.hash_leaf(entry.leaf), index=size, proof=receipt.proof, size=2**20, root=root)


def test_each_checkpoint_is_timestamped_once(settings, tmp_path):
    append_entries()
    ledger.stamp_latest_checkpoint()
    assert not Stamp.objects.exists()
    with run_timestamp_authority(tmp_path) as authority:
        (tmp_path / "trusted.pem").write_bytes(authority.roots_pem)
        settings.TIMESTAMP_URL, settings.TIMESTAMP_CERTIFICATES = authority.url, tmp_path / "trusted.pem"
        ledger.stamp_latest_checkpoint()
        ledger.stamp_latest_checkpoint()
    timestamp_record = Stamp.objects.get()
    timestamp = verify_timestamp(
        timestamp_record.checkpoint.note.encode(), bytes(timestamp_record.response), authority.roots_pem
    )
    assert abs(timestamp - timezone.now()) < timedelta(minutes=5)
