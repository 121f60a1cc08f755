"""Tests that requests and responses survive serialization, and that the set of request types is closed."""

import json
from typing import get_args

import pytest
from pydantic import TypeAdapter, ValidationError

from audits import sandbox_runner
from audits.core.runner import dispatch, requests
from audits.core.runner.sandbox_protocol import Success, encode_reply
from evaluations.actions.reproductions import queue_reproduction
from registry.core.specs.loader import parse_spec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.specs.stored import load_stored
from tests.registry.core.scoring.test_score_invariance import STEPS, make_step_signature
from tests.support import factories

REQUEST_ADAPTER = TypeAdapter(requests.AnyRequest)
REQUEST_TYPES = set(get_args(get_args(requests.AnyRequest)[0]))


def test_every_request_type_is_in_the_union_with_a_purpose_and_a_handler():
    declared_types = {
        value
        for value in vars(requests).values()
        if isinstance(value, type) and issubclass(value, requests.Request) and "kind" in value.model_fields
    }
    assert declared_types == REQUEST_TYPES == sandbox_runner.PURPOSE_BY_REQUEST_TYPE.keys()
    assert all(callable(dispatch.load_handler(request_type.model_construct())) for request_type in REQUEST_TYPES)


@pytest.mark.parametrize(
    ("changes", "error_type"),
    [
        ({"kind": "export"}, "union_tag_invalid"),
        ({"handler": "module:function"}, "extra_forbidden"),
        ({"min_cell_size": None}, "int_type"),
    ],
)
def test_malformed_request_is_rejected(changes, error_type):
    document = {"kind": "deposit", "cohort_id": "CO-1", "min_cell_size": 5}
    assert REQUEST_ADAPTER.validate_python(document).list_cohort_ids() == ["CO-1"]
    with pytest.raises(ValidationError, match=error_type):
        REQUEST_ADAPTER.validate_python(document | changes)


@pytest.mark.parametrize("step_name", STEPS)
def test_signature_is_unchanged_by_serializing_a_request(step_name):
    document = make_step_signature(step_name).to_document()
    signature = load_stored(Signature, document)
    plan = parse_spec(Plan, factories.PLAN | {"signature": "SG-1", "cohorts": ["CO-1"]})
    study = requests.StudySpecs(
        plan=plan, signature=signature, comparator=signature, validation_ids=["CO-1"], development_id=None
    )
    request = requests.SimilarityRequest(study=study, other_signatures={"SG-2": signature})
    received_request = REQUEST_ADAPTER.validate_json(request.model_dump_json())
    assert received_request == request
    assert received_request.study.signature.to_document() == document


@pytest.mark.django_db
def test_parsing_changes_no_request_or_response_of_a_study(monkeypatch):
    exchanges, run_in_process = [], factories.run_sandbox_in_process

    def record_exchange(sandbox_input, *arguments):
        replies = list(run_in_process(sandbox_input, *arguments))
        exchanges.append((sandbox_input.request, replies[-1].response))
        yield from replies

    monkeypatch.setattr(factories, "run_sandbox_in_process", record_exchange)
    cohort = factories.make_cohort()
    study = factories.make_study(cohort=cohort)
    queue_reproduction(study=study)
    factories.make_study("draft", cohort=cohort, seed=7)

    assert [request.kind for request, _ in exchanges] == [
        "deposit",
        "preflight",
        "evaluation",
        "reproduction",
        "preflight",
    ]
    assert exchanges[-1][0].earlier_releases.summaries
    for request, document in exchanges:
        assert REQUEST_ADAPTER.validate_json(request.model_dump_json()) == request
        assert json.dumps(request.parse_response(document).model_dump(mode="json")) == json.dumps(document)


@pytest.mark.parametrize("request_type", sorted(REQUEST_TYPES, key=str))
def test_error_for_a_malformed_response_does_not_quote_it(request_type):
    with pytest.raises(ValidationError) as exception_info:
        request_type.model_construct().parse_response({"confidential_evidence": "SPECIMEN-1"})
    assert "SPECIMEN-1" not in str(exception_info.value)


def test_reply_with_nan_is_not_encoded():
    with pytest.raises(ValueError, match="not JSON compliant"):
        encode_reply(Success(response={"estimate": float("nan")}))
