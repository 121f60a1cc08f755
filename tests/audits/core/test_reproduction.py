from functools import reduce
from operator import getitem

import pytest

from audits.core.engine import assess
from audits.core.reproduction import find_differing_sections
from tests.audits.core.report import result_factories
from tests.evaluations.core.test_false_positives import simulate_small_sites
from tests.support.input_factories import make_inputs

SIMULATED_STUDIES = [
    result_factories.get_prognostic_results,
    result_factories.get_trial_results,
    result_factories.get_flawed_results,
    result_factories.get_tiny_results,
    result_factories.get_competing_results,
]


def dump_released(results, minimum=5):
    return result_factories.release_results(results, minimum).model_dump(mode="json")


def find_index(records, **fields):
    return next(index for index, record in enumerate(records) if fields.items() <= record.items())


@pytest.mark.parametrize("minimum", [1, 5, 40])
@pytest.mark.parametrize("get_results", SIMULATED_STUDIES)
def test_released_results_are_reproduced_by_the_full_results(get_results, minimum):
    assert find_differing_sections(dump_released(get_results(), minimum), get_results()) == []


@pytest.mark.parametrize(
    ("section", "record", "path", "change"),
    [
        ("flow", None, ["analysed"], lambda count: count + 1),
        ("estimates", {"metric": "harrell_c", "where": {}}, ["estimate"], lambda value: value + 0.02),
        ("estimates", {"metric": "harrell_c", "where": {}}, ["upper"], lambda value: value + 0.02),
        ("estimates", {"metric": "harrell_c", "where": {}}, ["events"], lambda count: count + 1),
        ("estimates", {"metric": "harrell_c", "where": {}}, ["where"], lambda _: {"site": "absent"}),
        ("hypotheses", {"id": "H1"}, ["verdict"], lambda _: "not-estimable"),
        ("hypotheses", {"id": "H1"}, ["p"], lambda _: 0.5),
        ("curves", {"kind": "survival"}, ["y", 20], lambda value: value - 0.2),
        ("curves", {"kind": "survival"}, ["label"], lambda _: "absent"),
        ("findings", {"rule": "duplicate-samples"}, ["status"], lambda _: "flagged"),
        ("findings", {"rule": "duplicate-samples"}, ["severity"], lambda _: "minor"),
        ("findings", {"rule": "duplicate-samples"}, ["evidence"], lambda _: {"absent": 1}),
        ("probes", None, ["batches", 0, "patients"], lambda count: count + 1),
    ],
)
def test_one_changed_value_is_detected(section, record, path, change):
    stored_document = dump_released(result_factories.get_prognostic_results())
    record_path = [] if record is None else [find_index(stored_document[section], **record)]
    parent = reduce(getitem, [section, *record_path, *path[:-1]], stored_document)
    parent[path[-1]] = change(parent[path[-1]])
    assert find_differing_sections(stored_document, result_factories.get_prognostic_results()) == [section]


def test_exact_estimate_is_compared_at_full_precision():
    stored_document = result_factories.get_prognostic_results().model_dump(mode="json")
    stored_document["estimates"][find_index(stored_document["estimates"], metric="harrell_c")]["estimate"] += 1e-6
    assert find_differing_sections(stored_document, result_factories.get_prognostic_results()) == ["estimates"]


def test_rounded_estimate_is_compared_at_its_stored_precision():
    stored_document = result_factories.get_prognostic_results().model_dump(mode="json")
    estimate = stored_document["estimates"][find_index(stored_document["estimates"], metric="harrell_c")]
    estimate |= {"estimate": round(estimate["estimate"], 2), "decimals": {"estimate": 2}}
    assert find_differing_sections(stored_document, result_factories.get_prognostic_results()) == []
    estimate["estimate"] += 0.01
    assert find_differing_sections(stored_document, result_factories.get_prognostic_results()) == ["estimates"]


def test_wording_and_later_additions_are_ignored():
    stored_document = dump_released(result_factories.get_prognostic_results())
    stored_document["estimates"] = [estimate | {"method": "Reworded"} for estimate in stored_document["estimates"][1:]]
    stored_document["findings"] = [finding | {"summary": "Reworded"} for finding in stored_document["findings"][1:]]
    assert find_differing_sections(stored_document, result_factories.get_prognostic_results()) == []


def test_stored_results_without_findings_are_different():
    stored_document = dump_released(result_factories.get_prognostic_results()) | {"findings": []}
    assert find_differing_sections(stored_document, result_factories.get_prognostic_results()) == ["findings"]


def test_version_1_pooled_risk_over_sparse_sites_is_compared_with_reml():
    results = assess(make_inputs(simulate_small_sites(0, 0.02)))
    stored_document = results.model_dump(mode="json")
    pooled_estimate = stored_document["estimates"][
        find_index(stored_document["estimates"], metric="risk", where={"pooled": "site"})
    ]
    reml_result = pooled_estimate["details"].pop("inverse_variance")
    pooled_estimate["details"] |= {key: reml_result.pop(key) for key in ("prediction_lower", "prediction_upper")}
    pooled_estimate |= reml_result | {"method": "REML random effects, Hartung-Knapp"}
    assert find_differing_sections(stored_document, results) == []
    pooled_estimate["estimate"] += 0.01
    assert find_differing_sections(stored_document, results) == ["estimates"]
