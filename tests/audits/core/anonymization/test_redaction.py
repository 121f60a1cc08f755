import pytest
from hypothesis import given
from hypothesis import strategies as st

from audits.core.anonymization.redaction import is_redaction_of, redact_spans

ORIGINAL = "We did not adjust,\nand tried 200 models."


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ("We did not adjust,\r\nand tried 200 models.", True),
        ("[redacted]", True),
        ("[redacted] did not adjust, and tried [redacted] models.", True),
        ("We did adjust, and tried 200 models.", False),
        ("We did not adjust, and tried 2 models.", False),
        ("We did not adjust", False),
        ("[redacted] tried [redacted] did not [redacted]", False),
        ("We did not adjust, and tried 200 models. [redacted]", False),
        ("[redacted] All hypotheses were met.", False),
    ],
)
def test_only_marked_removal_is_a_redaction(edited, expected):
    assert is_redaction_of(edited, ORIGINAL) is expected


@given(st.lists(st.sampled_from(["a", "ab", "b", "aa"]), min_size=1), st.sampled_from([" ", "\n", ", "]), st.data())
def test_redacting_any_words_gives_a_valid_redaction(words, separator, data):
    starts = [len(separator.join([*words[:index], ""])) for index in range(len(words))]
    spans = [(start, start + len(word)) for start, word in zip(starts, words, strict=True)]
    original_text = separator.join(words)
    assert is_redaction_of(redact_spans(original_text, data.draw(st.lists(st.sampled_from(spans)))), original_text)
