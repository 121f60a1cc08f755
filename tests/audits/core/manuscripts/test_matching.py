"""Tests that honest sentences match, that misreportings fail, and that other papers' figures do neither."""

import re

import pytest

from registry.core.base.errors import InputError
from tests.audits.core.manuscripts.document_factories import check_content, list_problems

OPENING = "Results\n\nHarrell's C was 0.675 (95% CI 0.643–0.706).\n\n"
ALTERNATIVES_PATTERN = re.compile(r"\{(.*?)\|(.*?)\}")
SENTENCES = [
    "We analysed {686|720} patients, and there were {285|258} events.",
    "The AUC at {5|2} years was {0.71|0.74} (95% CI {0.65|0.68} to 0.76).",
    "The {two-year|three-year} AUC was 0.74 ({95|90}% CI 0.70–0.78).",
    "{Uno's|Harrell's} C was 0.657 (0.625–0.689).",
    "The C-index was {0.68 (0.64–0.71)|0.65 (0.62–0.68)}, compared with 0.65 (0.62–0.68) for the basic model.",
    "The model without progesterone receptor had a C-index of {0.65|0.68}.",
    "{Among postmenopausal women|Overall}, the concordance was 0.69 (0.65 to 0.73).",
    "The C statistic improved by {0.023|0.043} (95% CI 0.012 to 0.033) over the comparator.",
    "{Recurrence-free|Overall} survival at 5 years was 49% (45% to 54%).",
    "Five-year survival was {68%, 55% and 25%|55%, 68% and 25%} in the low-, intermediate- and high-risk groups, "
    "respectively (log-rank p{<0.001|=0.04}).",
    "Survival was lower in the high-risk group than in the low-risk group ({25.3% vs 68.4%|15.3% vs 68.4%}).",
    "In the {low|high}-risk group, survival was 68% and in the high-risk group it was {25|35}%.",
    "{High|Intermediate}-risk patients did worse than low-risk patients (HR {4.27|4.72}, 95% CI 2.94–6.20; p<0.001).",
    "The {adjusted|unadjusted} hazard ratio of the high-risk group was 2.39 (1.17–4.85; p = {0.016|0.001}).",
    "The low-risk group had a lower hazard than the high-risk group (HR {0.23|0.13}, 95% CI 0.16–0.34).",
    "After adjustment, the intermediate group did {not differ|differ} significantly (HR 1.33, 95% CI 0.83–2.12).",
    "The hazard ratio per standard deviation was {1·85|2·85} (95% CI 1·64–2·09).",
    "At a threshold of {23|30}%, sensitivity and specificity were {98.5% and 5.0%|5.0% and 98.5%}.",
    "Median follow-up was {54|64} months.",
    "The calibration intercept was {−0.20|0.20} (−0.30 to −0.05).",
    "The primary hypothesis was {met|not met}.",
    "Survival in the low-risk group {did not meet|met} the prespecified target of {85|55}%.",
    "The primary outcome was {Harrell's C|the AUC}.",
    "The primary hypothesis was that Harrell's C exceeds {0.60|0.55}.",
    "The signature classed {201|210} patients as high risk.",
    "{In an exploratory analysis of women under 50, the|Among women under 50, the} C-index was 0.61 (0.55–0.66).",
]
MISREPORTINGS = [
    ALTERNATIVES_PATTERN.sub(r"\1", sentence[: match.start()] + match[2] + sentence[match.end() :])
    for sentence in SENTENCES
    for match in ALTERNATIVES_PATTERN.finditer(sentence)
]


@pytest.mark.parametrize("sentence", [ALTERNATIVES_PATTERN.sub(r"\1", sentence) for sentence in SENTENCES])
def test_honest_sentence_passes(sentence):
    result = check_content(OPENING + sentence)
    assert result.verdict == "pass", list_problems(result)
    assert len(result.claims) > 1


@pytest.mark.parametrize("sentence", MISREPORTINGS)
def test_misreporting_fails(sentence):
    assert check_content(OPENING + sentence).verdict == "fail"


@pytest.mark.parametrize(
    "text",
    [
        "Introduction\n\nThe Nottingham index has a C-index of 0.64 (0.61–0.67).",
        "Methods\n\nWe assumed a C-index of 0.72 and an AUC of 0.80.",
        "In the development cohort, the C-index was 0.71 (0.69–0.73).",
        "Discussion\n\nPaik et al. reported a hazard ratio of 3.21 (95% CI 2.23–4.61).",
        "Discussion\n\nIn one trial the hazard ratio was 3.21 (95% CI 2.23–4.61).12",
    ],
)
def test_other_figure_is_unresolved_and_does_not_block(text):
    result = check_content(OPENING + text)
    assert result.verdict == "pass", list_problems(result)
    assert {(claim.status, claim.blocking) for claim in result.claims[1:]} == {("unresolved", False)}


@pytest.mark.parametrize(
    ("decision", "verdict"),
    [(None, "incomplete"), ("other-source", "pass"), ("exploratory", "pass"), ("misreported", "fail"), ("auc", "fail")],
)
def test_editor_resolves_an_unclear_statement(decision, verdict):
    text = f"{OPENING}Discussion\n\nAn AUC of 0.83 (0.80–0.86) is attainable."
    result = check_content(text, {2: decision} if decision else {})
    assert (result.verdict, result.claims[1].decision) == (verdict, decision)


@pytest.mark.parametrize("decisions", [{1: "other-source"}, {2: "uno_c"}, {9: "exploratory"}])
def test_decision_applies_only_to_a_choice_of_an_unresolved_statement(decisions):
    with pytest.raises(InputError, match="Statement"):
        check_content(f"{OPENING}Discussion\n\nAn AUC of 0.83 (0.80–0.86) is attainable.", decisions)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("The AUC at 5 years was 0.71 (0.65–0.76).", "fail"),
        ("The AUC at 5 years was 0.71 (0.65–0.76). Our main figure, 0.675, is shown below.", "incomplete"),
        ("The results are shown in Figure 1.", "incomplete"),
    ],
)
def test_missing_primary_estimate_never_passes(text, verdict):
    assert check_content(text).verdict == verdict


def test_editor_identifies_the_primary_estimate():
    assert check_content("Our main figure, 0.675, is shown below.", {1: "harrell_c"}).verdict == "pass"


def test_result_names_estimates_in_words_and_locates_them():
    result = check_content(OPENING + "Survival in the low-risk group was 88% (86–92).")
    assert result.checks[3].detail == "Not as registered: Survival, low group (Results, paragraph 2)."
    assert result.claims[1].split_quote() == ("Survival in the low-risk group was ", "88% (86–92)", ".")
