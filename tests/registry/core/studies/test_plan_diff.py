from registry.core.studies.plan_diff import format_plan_diff


def make_plan(*hypotheses, seed=1):
    return {"title": "A title", "hypotheses": list(hypotheses), "seed": seed}


def make_hypothesis(number, role, above=0.5):
    where = {"group": "low", "horizon": "5 years"}
    return {"id": f"H{number}", "role": role, "metric": "auc", "where": where, "above": above}


PRIMARY_HYPOTHESIS, SECONDARY_HYPOTHESIS = make_hypothesis(1, "primary"), make_hypothesis(2, "secondary")


def test_changed_hypothesis_is_shown_with_its_id_and_role():
    diff = format_plan_diff(
        make_plan(PRIMARY_HYPOTHESIS, SECONDARY_HYPOTHESIS),
        make_plan(PRIMARY_HYPOTHESIS | {"above": 0.4}, SECONDARY_HYPOTHESIS, seed=2),
    )
    assert diff.splitlines() == [
        *("@@ -3,7 +3,7 @@", " - id: H1", "   role: primary", "   metric: auc"),
        *("   where:", "     group: low", "     horizon: 5 years", "-  above: 0.5", "+  above: 0.4"),
        *("@@ -17,1 +17,1 @@", "-seed: 1", "+seed: 2"),
    ]


def test_removed_hypothesis_is_not_aligned_with_a_similar_one():
    lines = format_plan_diff(
        make_plan(PRIMARY_HYPOTHESIS, SECONDARY_HYPOTHESIS), make_plan(SECONDARY_HYPOTHESIS)
    ).splitlines()
    assert lines[:3] == ["@@ -3,7 +2,0 @@", "-- id: H1", "-  role: primary"]
    assert len(lines) == 8


def test_reordered_hypotheses_differ_and_equal_plans_do_not():
    assert "+- id: H" in format_plan_diff(
        make_plan(PRIMARY_HYPOTHESIS, SECONDARY_HYPOTHESIS), make_plan(SECONDARY_HYPOTHESIS, PRIMARY_HYPOTHESIS)
    )
    assert format_plan_diff(make_plan(PRIMARY_HYPOTHESIS), make_plan(PRIMARY_HYPOTHESIS)) == ""
