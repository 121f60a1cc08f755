import io
import json
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from audits.core.bundle import file_format
from audits.core.bundle.anonymous import Statement, write_anonymous_bundle
from audits.core.bundle.archive import MAX_BYTES, MAX_MEMBERS, pack_archive, unpack_archive
from audits.core.bundle.verification import TrustAnchors, VerificationError, verify_bundle
from prespec.cli import main
from registry.core.base.errors import InputError
from registry.core.base.files import UploadedFile
from registry.core.ledger.checkpoints import Signer
from registry.core.ledger.timestamps import request_timestamp
from tests.audits.bundle_factories import AMENDMENT, APPROVAL, LOCK, REPORT, SIGNER, Registry
from tests.support.timestamp_authority import needs_openssl, run_timestamp_authority

KEY = str(SIGNER.key)


def unpack_members(bundle):
    return unpack_archive(UploadedFile("bundle.zip", {"bundle.zip": lambda: io.BytesIO(bundle)}))


BUNDLE = Registry().build_bundle()
FILES = dict(unpack_members(BUNDLE))


def resign_bundle(files, signer=SIGNER):
    files = {name: content for name, content in files.items() if name != file_format.MANIFEST_FILE_NAME}
    return pack_archive(
        files | {file_format.MANIFEST_FILE_NAME: signer.sign(file_format.format_manifest(files)).encode()}
    )


@pytest.fixture
def verifier(tmp_path):
    def run_verify(bundle, *options, **option_files):
        (tmp_path / "bundle.zip").write_bytes(bundle)
        for name, text in option_files.items():
            (tmp_path / name).write_text(text, encoding="utf-8")
            options += (f"--{name}", str(tmp_path / name))
        return CliRunner().invoke(main, ["verify", str(tmp_path / "bundle.zip"), *options], catch_exceptions=False)

    return run_verify


def test_valid_bundle_verifies_and_states_limitations(verifier):
    result = verifier(BUNDLE, "--key", KEY)
    assert result.exit_code == 0
    assert "locked at 2026-01-04 00:00:00 UTC (entry 3), before its unblinding" in result.output
    assert "plan.json, results.json, signature.json, versions/1/plan.json" in result.output
    assert "Verified:" in result.output
    assert "It does not prove" in result.output


def test_version_1_bundle_verifies(verifier):
    assert verifier((Path(__file__).parent / "version-1.zip").read_bytes(), "--key", KEY).exit_code == 0


def test_forged_bundle_without_key_is_reported_only_as_consistent(verifier):
    untrusted_signer = Signer.generate(SIGNER.name)
    forged_bundle = Registry().build_bundle(signer=untrusted_signer)
    assert "not authenticated" in verifier(forged_bundle).output
    assert "Verified" not in verifier(forged_bundle).output
    assert (verifier(forged_bundle).exit_code, verifier(BUNDLE).exit_code) == (3, 3)
    assert verifier(forged_bundle, "--key", KEY).exit_code == 1


def test_bundles_verify_after_key_rotation(verifier):
    new_signer = Signer.generate(SIGNER.name)
    registry = Registry()
    assert verifier(BUNDLE, key=f"{new_signer.key}\r\n{KEY}\r\n").exit_code == 0
    rotated_bundle = registry.build_bundle(signer=new_signer)
    assert (
        verifier(rotated_bundle, "--key", str(new_signer.key), checkpoint=registry.build_checkpoint(2)).exit_code == 0
    )


@settings(max_examples=400)
@given(st.data(), st.sampled_from(sorted(FILES)), st.sampled_from([(), (SIGNER.key,)]))
def test_any_modified_added_or_removed_member_fails(data, name, keys):
    content = FILES[name]
    start = data.draw(st.integers(0, len(content)))
    deleted_count, inserted_bytes = data.draw(st.integers(0, 3)), data.draw(st.binary(max_size=3))
    changed_content = content[:start] + inserted_bytes + content[start + deleted_count :]
    other_members = [member for member in FILES.items() if member[0] != name]
    tamperings = [
        other_members,
        [*other_members, (f"{name}.old", content)],
        [*FILES.items(), (f"x/{name}", inserted_bytes)],
    ]
    tamperings += [[(name, changed_content), *FILES.items()]] + [[*other_members, (name, changed_content)]] * (
        changed_content != content
    )
    for members in tamperings:
        with pytest.raises(VerificationError):
            list(verify_bundle(members, TrustAnchors(keys)))


def test_corrupt_zip_byte_never_alters_members_or_crashes():
    for position in range(0, len(BUNDLE), 3):
        corrupted_bundle = bytearray(BUNDLE)
        corrupted_bundle[position] ^= 0xFF
        try:
            members = unpack_members(bytes(corrupted_bundle))
            list(verify_bundle(members, TrustAnchors()))
        except (InputError, VerificationError):
            continue
        assert dict(members) == FILES


def modify_ledger(change):
    ledger = json.loads(FILES["ledger.json"])
    change(ledger)
    return FILES | {"ledger.json": json.dumps(ledger).encode()}


def backdate_entry(ledger):
    ledger["entries"][1]["leaf"] = ledger["entries"][1]["leaf"].replace("01-04", "01-03")


RESIGNED_CASES = {
    "other results": (FILES | {"results.json": b'{"success":true}'}, "results.json is not the document"),
    "no results": ({name: FILES[name] for name in FILES.keys() - {"results.json"}}, "must be in the bundle"),
    "a stray document": (FILES | {"comparator.json": b"{}"}, "has no entry"),
    "a backdated entry": (modify_ledger(backdate_entry), "Entry 3 is not in the ledger"),
    "another study's id": (modify_ledger(lambda ledger: ledger.update(study="PS-2")), "refers to another study"),
    "a hidden amendment": (
        modify_ledger(lambda ledger: ledger["entries"].pop(1)),
        "does not match the last locked plan",
    ),
    "no entries": (modify_ledger(lambda ledger: ledger["entries"].clear()), "one lock"),
    "another salt": (
        modify_ledger(lambda ledger: ledger["entries"][3]["openings"]["results"].update(salt="1" * 64)),
        "does not match ledger entry 7",
    ),
    "no openings": (modify_ledger(lambda ledger: ledger["entries"][3]["openings"].clear()), "is not the document"),
    "deep nesting": (FILES | {"ledger.json": b"[" * 100_000}, "malformed"),
}


@pytest.mark.parametrize(("files", "expected_error"), RESIGNED_CASES.values(), ids=RESIGNED_CASES)
def test_resigned_bundle_that_contradicts_ledger_fails(verifier, files, expected_error):
    result = verifier(resign_bundle(files), "--key", KEY)
    assert result.exit_code == 1
    assert expected_error in result.output


@pytest.mark.parametrize(
    ("events", "expected_error"),
    [
        ((LOCK, APPROVAL, REPORT, AMENDMENT), "locked after its results"),
        ((LOCK, APPROVAL, AMENDMENT, REPORT), "no unblinding approval"),
        ((LOCK, AMENDMENT, REPORT, APPROVAL), "no unblinding approval"),
        ((LOCK, AMENDMENT, APPROVAL, REPORT, REPORT), "more than once"),
        ((LOCK, (AMENDMENT[0], AMENDMENT[1] | {"cohort-2": b"more"}), APPROVAL, REPORT), "without its custodian's"),
        ((LOCK, AMENDMENT, APPROVAL, ("approval-withdrawn", APPROVAL[1]), REPORT), "no unblinding approval"),
        ((AMENDMENT, APPROVAL, REPORT), "one lock"),
    ],
)
def test_invalid_event_order_fails(verifier, events, expected_error):
    result = verifier(Registry(events).build_bundle())
    assert result.exit_code == 1
    assert expected_error in result.output


def test_bundle_without_results_proves_lock(verifier):
    result = verifier(Registry([LOCK]).build_bundle(attachments={}), "--key", KEY)
    assert result.exit_code == 0
    assert "there are no results" in result.output


def test_anonymous_bundle_fails_if_the_registry_states_an_invalid_order(verifier):
    statements = [
        Statement(review="RV-1", plan_versions=1, reported=True, order_valid=value) for value in (True, False)
    ]
    valid_result, invalid_result = (
        verifier(write_anonymous_bundle(value, {}, SIGNER, [SIGNER.key]), "--key", KEY) for value in statements
    )
    assert (valid_result.exit_code, invalid_result.exit_code) == (0, 1)
    assert "entered in its ledger" not in valid_result.output


def test_version_1_anonymous_bundle_names_what_could_not_be_checked(verifier):
    ledger = json.loads(FILES[file_format.LEDGER_FILE_NAME])
    ledger |= {"anonymous": True, "entries": [entry | {"openings": {}} for entry in ledger["entries"]]}
    files = {name: content for name, content in FILES.items() if not name.endswith(".json")}
    bundle = resign_bundle(files | {file_format.LEDGER_FILE_NAME: json.dumps(ledger).encode()})
    assert not any(b"salt" in content for _, content in unpack_members(bundle))
    result = verifier(bundle, "--key", KEY)
    assert result.exit_code == 0
    assert "not checked  plan.json, results.json, signature.json, versions/1/plan.json" in result.output


@pytest.mark.parametrize("size", range(1, 10))
def test_earlier_checkpoint_verifies_consistency_or_detects_rewrite(verifier, size):
    saved_checkpoint = Registry().build_checkpoint(size)
    assert "has only grown" in verifier(Registry().build_bundle(since=[size]), checkpoint=saved_checkpoint).output
    rewritten_result = verifier(Registry(salt="1").build_bundle(since=[size]), checkpoint=saved_checkpoint)
    assert rewritten_result.exit_code == (1 if size > 1 else 3)


def test_lock_checkpoint_has_proof_and_other_sizes_require_since(verifier):
    assert verifier(BUNDLE, checkpoint=Registry().build_checkpoint(2).replace("\n", "\r\n")).exit_code == 3
    result = verifier(BUNDLE, checkpoint=Registry().build_checkpoint(3))
    assert result.exit_code == 2
    assert "bundle.zip?since=3" in result.output


def test_checkpoint_option_accepts_lock_receipt_and_empty_ledger(verifier):
    for saved_checkpoint in (
        json.dumps({"version": 1, "checkpoint": Registry().build_checkpoint(2)}),
        Registry().build_checkpoint(0),
    ):
        assert "has only grown" in verifier(BUNDLE, checkpoint=saved_checkpoint).output


@pytest.mark.parametrize("option", ["checkpoint", "authority"])
def test_invalid_option_file_is_bad_input(verifier, option):
    result = verifier(BUNDLE, **{option: KEY})
    assert (result.exit_code, result.stdout) == (2, "")
    assert "The file contains no" in result.stderr


def test_post_hoc_study_is_noted(verifier):
    report = (REPORT[0], REPORT[1] | {"results": b'{"history":{"post_hoc":true}}'})
    assert "post hoc" in verifier(Registry([LOCK, AMENDMENT, APPROVAL, report]).build_bundle()).output
    assert "post hoc" not in verifier(BUNDLE).output


def test_truncated_ledger_fails(verifier):
    assert (
        verifier(Registry([LOCK]).build_bundle(attachments={}), checkpoint=Registry().build_checkpoint()).exit_code == 1
    )


@needs_openssl
def test_timestamp_proves_lock_time(verifier, tmp_path):
    registry = Registry()
    with run_timestamp_authority(tmp_path / "tsa") as authority:
        early_timestamp, late_timestamp = [
            (note, request_timestamp(note.encode(), *authority)) for note in map(registry.build_checkpoint, (3, 5))
        ]
    roots = authority.roots_pem.decode()
    assert "The authority confirms" in verifier(registry.build_bundle(stamps=[late_timestamp]), authority=roots).output
    assert verifier(registry.build_bundle(stamps=[early_timestamp]), authority=roots).exit_code == 1
    assert (
        verifier(registry.build_bundle(stamps=[(late_timestamp[0], early_timestamp[1])]), authority=roots).exit_code
        == 1
    )


def build_zip(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return buffer.getvalue()


def test_repacked_bundle_verifies(verifier):
    assert verifier(build_zip([("versions/", b""), *reversed(FILES.items())], zipfile.ZIP_STORED)).exit_code == 3


def test_duplicate_member_name_fails(verifier):
    assert "twice" in verifier(build_zip([("results.json", b"{}"), *FILES.items()])).output


def build_oversized_zip():
    bundle = bytearray(build_zip([("big", b"0")]))
    size = bundle.index(b"PK\x01\x02") + 24
    bundle[size : size + 4] = (MAX_BYTES + 1).to_bytes(4, "little")
    return bytes(bundle)


INVALID_BUNDLES = {
    "empty": lambda: b"",
    "a page": lambda: b"<html>Not found</html>",
    "cut short": lambda: BUNDLE[:-40],
    "too many files": lambda: build_zip((str(number), b"") for number in range(MAX_MEMBERS + 1)),
    "too large": build_oversized_zip,
    "bzip2": lambda: build_zip(FILES.items(), zipfile.ZIP_BZIP2),
    "a later format": lambda: pack_archive(FILES | {"manifest.txt": SIGNER.sign("prespec bundle v99\n").encode()}),
}


@pytest.mark.parametrize("make", INVALID_BUNDLES.values(), ids=INVALID_BUNDLES)
def test_invalid_archive_is_bad_input(verifier, make):
    assert verifier(make()).exit_code == 2


def test_oversized_bundle_reports_limits(verifier):
    assert "exceeds the bundle limits" in verifier(build_oversized_zip()).output


@pytest.mark.parametrize("key", ["", "rubbish", KEY[:-2], "x" * 5000])
def test_invalid_key_is_rejected(verifier, key):
    assert verifier(BUNDLE, "--key", key).exit_code == 2


def test_verification_does_not_import_django_or_numpy(tmp_path):
    (tmp_path / "bundle.zip").write_bytes(BUNDLE)
    script = "import sys; sys.modules['django'] = sys.modules['numpy'] = None; from prespec.cli import main; main()"
    arguments = ["verify", tmp_path / "bundle.zip", "--key", KEY]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)
