import pytest

from audits.core.anonymization.detection import Detector
from audits.core.anonymization.redaction import redact_spans

DETECTOR = Detector(
    [
        "Zélie Quarrendon-May",
        "王小明",
        "A. Weeks",
        "Investigator Cox",
        "Investigator Young",
        "University of Vexholm",
        "",
    ]
)


def redact_detections(text):
    return redact_spans(text, [(start, end) for start, end, _ in DETECTOR.find_identifiers(text)])


@pytest.mark.parametrize(
    "text",
    [
        "Cox regression in young women",
        "Young women, by a Cox proportional hazards model and Cox's test",
        "It may work after 12 weeks at a university",
        "ER+/HER2- tumours, 0.5 mg/dL, i.e. log2(x)/sd with limma 3.58.1, and/or data.table",
        "GPL570 arrays, 1998-2004, n = 12345678",
    ],
)
def test_ordinary_text_has_no_detection(text):
    assert DETECTOR.find_identifiers(text) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Cox fitted a Cox model; Young agreed.", "[redacted] fitted a Cox model; [redacted] agreed."),
        ("quarrendon_score + theQuarrendon2", "[redacted]_score + the[redacted]2"),
        ("young_score in young women", "[redacted]_score in young women"),
        ("Zelie or Ze\u0301lie", "[redacted] or [redacted]"),
        ("由王小明开发", "由[redacted]开发"),
        ("at the university of\nvexholm", "at the [redacted]"),
        ("See github.com/zqlab/score.", "See [redacted]."),
        ("See (gitlab.zq.example/a/b) or zqlab.github.io", "See ([redacted]) or [redacted]"),
        ("git@github.com:zqlab/score.git or https://example.org/x", "[redacted] or [redacted]"),
        ("On GitHub at zqlab/score", "On [redacted]"),
        ("Write to a.b@example.org.", "Write to [redacted]."),
        ("Quarrendon (PMID: 31234567), PMC1234567", "[redacted] ([redacted]), [redacted]"),
        ("PMIDs 31234567, 29876543 and 28765432", "[redacted]"),
        ("As Zqother et al. (2019) did; doi:10.1234/abc.5.", "As [redacted] did; [redacted]."),
        ("GSE2034, E-MTAB-365, NCT00310180", "[redacted], [redacted], [redacted]"),
        ("Dr Zqother saw ps-7k2md-9xq4a on 2024-03-01", "[redacted] saw [redacted] on [redacted]"),
    ],
)
def test_identifying_text_is_detected(text, expected):
    assert redact_detections(text) == expected
