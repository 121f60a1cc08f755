from registry.core.studies.plan_merge import merge_plans

FIRST_HYPOTHESIS, SECOND_HYPOTHESIS = {"id": "H1", "above": 0.5}, {"id": "H2", "above": 0.6}
BASE_PLAN = {
    "include": "age < 70",
    "covariates": ["age", "grade"],
    "hypotheses": [FIRST_HYPOTHESIS, SECOND_HYPOTHESIS],
    "disclosures": {},
}


def merge_edits(saved, submitted):
    documents = (
        {key: value for key, value in (BASE_PLAN | edit).items() if value is not None} for edit in (saved, submitted)
    )
    return merge_plans(base=BASE_PLAN, saved=next(documents), submitted=next(documents))


def test_removals_from_both_edits_are_applied():
    merge = merge_edits(
        {"include": None, "covariates": ["age", "size"]}, {"covariates": ["grade"], "hypotheses": [FIRST_HYPOTHESIS]}
    )
    assert merge.document == {"covariates": ["size"], "hypotheses": [FIRST_HYPOTHESIS], "disclosures": {}}
    assert (merge.conflicting_keys, merge.conflicting_hypothesis_ids) == ([], [])


def test_clearing_a_changed_value_is_a_conflict():
    assert merge_edits({"include": "age < 60"}, {"include": None}).conflicting_keys == ["include"]


def test_hypothesis_that_one_edit_changed_and_the_other_removed_is_kept():
    change, removal = (
        {"hypotheses": [FIRST_HYPOTHESIS, SECOND_HYPOTHESIS | {"above": 0.7}]},
        {"hypotheses": [FIRST_HYPOTHESIS]},
    )
    for merge in (merge_edits(change, removal), merge_edits(removal, change)):
        assert (merge.document["hypotheses"], merge.conflicting_hypothesis_ids) == (change["hypotheses"], ["H2"])
