import io
from contextlib import nullcontext
from unittest import mock

import pytest
from click.testing import CliRunner
from django.core.cache import cache
from django.core.cache.backends.locmem import LocMemCache
from django.core.files.storage import storages
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from prespec.cli import main
from prespec.operations.integrity import merkle_checks
from registry import ledger
from registry.core.ledger.checkpoints import Signer
from registry.core.studies.lifecycle import ConflictError
from registry.db import immutability_triggers
from registry.ledger import checkpoint_cache, rollback_detection
from registry.models import Checkpoint, Decryption, Event, LedgerEntry, Node, VaultFile
from registry.vault import upload_encryption
from tests.support import factories
from tests.support.live_registry import build_environment, run_prespec

TAMPERING_SQL_BY_ERROR = {
    "Entry 3 does not match its signed checkpoint": "UPDATE registry_ledgerentry SET leaf = (SELECT leaf FROM"
    ' registry_ledgerentry WHERE "index" = 2) WHERE "index" = 3',
    "Entry 1 is missing": 'DELETE FROM registry_ledgerentry WHERE "index" = 1',
    "Entry 2 has columns that differ": "UPDATE registry_ledgerentry SET time = '2001-01-01' WHERE \"index\" = 2",
    "Entry 0 has salts or digests": "UPDATE registry_ledgerentry SET openings = '{}' WHERE \"index\" = 0",
    "Entry 4 has no valid checkpoint": "UPDATE registry_checkpoint SET note = '' WHERE size = 5",
    "Node 7 of the tree": "DELETE FROM registry_node WHERE position = 7",
    "A checkpoint was signed at": "DELETE FROM registry_ledgerentry WHERE event = 'evaluation-reported'",
    "stored plan document does not match": "UPDATE registry_plan SET document = replace(document, '0.55', '0.5')",
    "stored signature document": "UPDATE registry_signature SET document = replace(document, '1.5', '2.5')",
    "stored cohort document does not match": "UPDATE registry_vaultfile SET digest = 'other'",
    "stored results document does not match": "DELETE FROM evaluations_evaluation",
    "is reported in the ledger, and withdrawn": "UPDATE registry_study SET state = 'withdrawn'",
    "corrupt and cannot be parsed": "UPDATE registry_plan SET document = '{'",
}


def run_doctor(*arguments):
    result = CliRunner().invoke(main, ["doctor", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.output


def test_doctor_passes_intact_registry_and_logs_decryptions(data_directory):
    factories.make_study()
    factories.make_study("withdrawn")
    status, output = run_doctor()
    assert (status, {line.split()[0] for line in output.splitlines()}) == (0, {"ok"})
    assert "The vault's 4 files" in output
    assert Decryption.objects.filter(purpose="upkeep").count() == 2


def test_doctor_detects_database_tampering_without_appending(data_directory, monkeypatch):
    monkeypatch.setattr(merkle_checks, "BATCH_SIZE", 4)
    monkeypatch.setattr(
        "prespec.operations.integrity.read_snapshot", nullcontext
    )  # The test has its own transaction, to undo each edit.
    factories.make_study()
    entry_count = LedgerEntry.objects.count()
    immutability_triggers.drop_triggers("default")
    assert "frozen_registry_ledgerentry_0_update" in immutability_triggers.list_missing_triggers()
    assert run_doctor()[0] == 1
    monkeypatch.setattr(immutability_triggers, "list_missing_triggers", list)
    for expected_error, statement in TAMPERING_SQL_BY_ERROR.items():
        with connection.cursor() as cursor:
            cursor.execute("BEGIN")
            cursor.execute(statement)
            status, output = run_doctor()
            cursor.execute("ROLLBACK")
        assert (status, expected_error in output, "not checked  The vault" in output) == (1, True, True), output
    assert LedgerEntry.objects.count() == entry_count


def test_doctor_detects_missing_truncated_and_swapped_vault_files(data_directory):
    for _ in range(4):
        factories.make_cohort()
    missing_name, truncated_name, swapped_name, _ = (
        file.stored_as for file in VaultFile.objects.filter(path="samples.csv")
    )
    (data_directory / "vault" / truncated_name).write_bytes(
        (data_directory / "vault" / truncated_name).read_bytes()[:-1]
    )
    for name in (missing_name, swapped_name):
        storages["vault"].delete(name)
    with upload_encryption.encrypt_stream("samples.csv", io.BytesIO(b"id\n1\n")) as forged_upload:
        storages["vault"].save(swapped_name, forged_upload)
    status, output = run_doctor()
    errors = {line.split()[2]: line.split(maxsplit=5)[5] for line in output.splitlines() if ".age" in line}
    assert (status, errors) == (
        1,
        {
            missing_name: "is missing.",
            truncated_name: "is damaged, or no vault key decrypts it.",
            swapped_name: "does not match the accepted digest.",
        },
    )


def test_doctor_rejects_empty_or_unmigrated_database(db, tmp_path):
    assert "contains no registry" in run_prespec(build_environment(tmp_path), "doctor", status=2)
    MigrationRecorder(connection).migration_qs.filter(app="audits").delete()
    status, output = run_doctor()
    assert (status, "manage prepare" in output) == (2, True)


def truncate_ledger(size):
    """Truncate the ledger to `size` entries, as restoring an earlier copy of the database would."""
    immutability_triggers.drop_triggers("default")
    LedgerEntry.objects.filter(index__gte=size).delete()
    Checkpoint.objects.filter(size__gt=size).delete()
    Node.objects.filter(position__gte=2 * size - 1).delete()
    immutability_triggers.install_triggers_after_migration(using="default")


@pytest.mark.parametrize("new_entry_count", [0, 5], ids=["shorter ledger", "longer ledger"])
def test_rolled_back_database_blocks_startup_until_accepted(data_directory, tmp_path, new_entry_count):
    for _ in range(6):
        ledger.append_entry(Event.MINIMUM_SET, "CO-1")
        rollback_detection.persist_checkpoint()
    (checkpoint_file,) = (data_directory / "checkpoints").iterdir()
    (tmp_path / "saved.txt").write_text(checkpoint_file.read_text(), newline="\r\n")
    assert run_doctor("--checkpoint", tmp_path / "saved.txt")[0] == 0
    truncate_ledger(4)
    for _ in range(new_entry_count):
        cache.clear()  # Simulates appends by another deployment.
        ledger.append_entry(Event.MINIMUM_SET, "CO-2")

    assert run_doctor()[0] == 1
    with pytest.raises(rollback_detection.RollbackError):
        rollback_detection.persist_checkpoint()
    with pytest.raises(ConflictError, match="lost entries"):
        ledger.append_entry(Event.MINIMUM_SET, "CO-2")
    with pytest.raises(CommandError, match="signed at 6"):
        call_command("prepare", verbosity=0)
    call_command("prepare", verbosity=0, accept_rollback=True)
    assert LedgerEntry.objects.last().event == "rollback-accepted"
    ledger.append_entry(Event.MINIMUM_SET, "CO-2")
    assert (data_directory / "checkpoints" / "abandoned" / checkpoint_file.name).exists()
    assert (run_doctor()[0], run_doctor("--checkpoint", tmp_path / "saved.txt")[0]) == (0, 1)

    (tmp_path / "saved.txt").write_text("Not a checkpoint.")
    assert run_doctor("--checkpoint", tmp_path / "saved.txt")[0] == 2


@pytest.mark.parametrize("persisted_size", [6, 3], ids=["latest checkpoint persisted", "latest checkpoint only cached"])
def test_running_site_rejects_appends_after_rollback(data_directory, persisted_size):
    for size in range(1, 7):
        ledger.append_entry(Event.MINIMUM_SET, "CO-1")
        if size == persisted_size:
            rollback_detection.persist_checkpoint()
    truncate_ledger(4)
    with pytest.raises(ConflictError, match="lost entries"):
        ledger.append_entry(Event.MINIMUM_SET, "CO-2")

    # The rollback error persists without the cache, and a process with another cache can accept the rollback.
    with pytest.raises(rollback_detection.RollbackError):
        rollback_detection.persist_checkpoint()
    with mock.patch.object(checkpoint_cache, "cache", LocMemCache("of another process", {})) as other_cache:
        with pytest.raises(CommandError, match="signed at 6"):
            call_command("prepare", verbosity=0)
        call_command("prepare", verbosity=0, accept_rollback=True)
        other_cache.clear()
    rollback_detection.persist_checkpoint()
    assert ledger.append_entry(Event.MINIMUM_SET, "CO-2").index == 5


def test_cached_checkpoint_of_other_registry_is_ignored(data_directory):
    checkpoint_cache.cache_checkpoint(Signer.generate("another").sign(f"another\n9\n{'A' * 43}=\n"), timezone.now())
    rollback_detection.persist_checkpoint()
    assert ledger.append_entry(Event.MINIMUM_SET, "CO-1").index == 0
