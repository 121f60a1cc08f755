import pytest

from registry.core.base.ids import find_id

STUDY_ID = "PS-7K2MD-9XQ4A"


@pytest.mark.parametrize(
    "text",
    [STUDY_ID, f" {STUDY_ID.lower()}.", f"https://example.org/studies/{STUDY_ID}/#a", STUDY_ID.replace("-", "–")],
)
def test_find_id_extracts_id_from_pasted_text(text):
    assert find_id(text, "PS") == STUDY_ID


@pytest.mark.parametrize("text", ["", f"{STUDY_ID}B", STUDY_ID[:-1], "CO-7K2MD-9XQ4A", f"{STUDY_ID} PS-00000-00000"])
def test_find_id_returns_none_without_exactly_one_match(text):
    assert find_id(text, "PS") is None
