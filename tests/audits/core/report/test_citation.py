import pytest

from audits.core.report.citation import build_citation, describe_study_status


def test_bibtex_escapes_title():
    citation = build_citation(
        study="PS-1", title="50% of}\n\\input{x}\x0b", authors=["Research and Trials"], year=2026, url="u"
    )
    assert (
        r"title = {{50\% of\textbraceright{} \textbackslash{}input\textbraceleft{}x\textbraceright{}}},"
        in citation.bibtex
    )
    assert "author = {{Research and Trials}}," in citation.bibtex


@pytest.mark.parametrize(
    ("success", "post_hoc", "critical", "tone"),
    [
        (True, False, False, "good"),
        (False, False, False, "warn"),
        (True, True, False, "warn"),
        (True, False, True, "bad"),
        (None, False, False, "muted"),
    ],
)
def test_badge_tone_is_good_only_for_prespecified_success_without_critical_finding(success, post_hoc, critical, tone):
    assert describe_study_status(state="reported", success=success, post_hoc=post_hoc, critical=critical).tone == tone
