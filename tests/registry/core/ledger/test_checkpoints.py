import json

import pytest

from registry.core.ledger.checkpoints import Checkpoint, NoteError, Signer, VerifierKey, verify_note
from tests.support.reference_data import REFERENCE_DIRECTORY, needs_reference

SIGNER = Signer("registry.test/ledger", bytes(range(32)))
CHECKPOINT = Checkpoint(SIGNER.name, 12, bytes(range(32, 64)))
SIGNED_NOTE = SIGNER.sign(CHECKPOINT.format_text())


@needs_reference
def test_reference_note_verifies():
    example = json.loads((REFERENCE_DIRECTORY / "ledger" / "signed-note" / "example.json").read_text())
    key = VerifierKey.parse(example["vkey"])
    assert str(key) == example["vkey"]
    assert verify_note(example["note"], [key]) == "This is an example message.\n"


def test_keys_round_trip_through_text():
    for seed_byte in range(256):
        signer = Signer("registry.test", bytes([seed_byte]) * 32)
        assert Signer.parse(signer.private_text + "\n") == signer
        assert VerifierKey.parse(str(signer.key)) == signer.key


def test_signer_repr_omits_seed():
    assert repr(SIGNER) == "Signer(name='registry.test/ledger')"


@pytest.mark.parametrize("text", ["", "a+b+c", str(SIGNER.key).replace("ledger", "other"), SIGNER.private_text])
def test_malformed_key_is_rejected(text):
    with pytest.raises(NoteError):
        VerifierKey.parse(text)


def test_checkpoint_verifies_with_any_list_containing_its_key():
    new_signer = Signer.generate(SIGNER.name)
    assert Checkpoint.from_signed_note(SIGNED_NOTE, [new_signer.key, SIGNER.key]) == CHECKPOINT
    with pytest.raises(NoteError, match="not signed by any"):
        Checkpoint.from_signed_note(SIGNED_NOTE, [new_signer.key])


def test_witness_signature_is_ignored():
    witnessed_note = SIGNED_NOTE + Signer.generate("witness.test").sign(CHECKPOINT.format_text()).rpartition("\n\n")[2]
    assert Checkpoint.from_signed_note(witnessed_note, [SIGNER.key]) == CHECKPOINT


def test_any_single_character_change_is_rejected():
    for index, character in enumerate(SIGNED_NOTE):
        for replacement in ("", chr(ord(character) + 1), character * 2):
            with pytest.raises(NoteError):
                Checkpoint.from_signed_note(SIGNED_NOTE[:index] + replacement + SIGNED_NOTE[index + 1 :], [SIGNER.key])


def test_signed_non_checkpoint_text_is_rejected():
    with pytest.raises(NoteError, match="not a checkpoint"):
        Checkpoint.from_signed_note(SIGNER.sign("Something else\n"), [SIGNER.key])
