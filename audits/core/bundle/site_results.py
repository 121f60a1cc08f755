"""Verification of the signed answers of sites in a bundle, against the results that the registry published."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from audits.core.federation.messages import Answer, SignedMessage
from registry.core.ledger.checkpoints import VerifierKey

_COMPARED_FIELDS = ("estimate", "lower", "upper", "p", "se", "n", "events")
_WHOLE_STUDY_RULES = ("single-site", "underpowered")
"""A finding of these rules on one cohort does not apply to a study of several."""


@dataclass(frozen=True)
class SiteRun:
    """A site-held cohort in results.json."""

    name: str
    cohort_id: str
    key: str
    """Empty if the site did not answer."""
    path: str
    """The path of its signed answer in the bundle."""


def format_answer_path(cohort_id: str) -> str:
    return f"sites/{cohort_id}.json"


def iter_site_runs(results: Mapping[str, Any]) -> Iterator[SiteRun]:
    for cohort_id, run in zip(results.get("plan", {}).get("cohorts", ()), results.get("cohort_runs", ()), strict=False):
        if run["at_site"]:
            yield SiteRun(run["cohort"], cohort_id, run["key"], format_answer_path(cohort_id))


def read_signed_answer(content: bytes, run: SiteRun) -> Answer:
    """Return the answer in the bundle member `content`. Raise ValueError unless the key of `run` signed it."""
    message = SignedMessage.model_validate_json(content)
    message.verify_signature(VerifierKey.parse(run.key), run.cohort_id, "answer")
    return Answer.model_validate(message.document)


def is_published_unchanged(answer: Answer, run: SiteRun, results: Mapping[str, Any]) -> bool:
    """Return whether `results` has the estimates of `answer`, and no verdict or audit that is more favourable."""
    site_results = (answer.response or {})["results"]
    label = {"cohort": run.name} if len(results["cohorts"]) > 1 else {}
    site_rows = [_select_fields(estimate, label) for estimate in site_results["estimates"]]
    published_rows = [
        _select_fields(estimate, {}) for estimate in results["estimates"] if label.items() <= estimate["where"].items()
    ]
    met_ids = {verdict["id"] for verdict in site_results["hypotheses"] if verdict["verdict"] == "met"}
    published_met_ids = {
        verdict["id"]
        for verdict in results["hypotheses"]
        if verdict["verdict"] == "met" and label.items() <= verdict["where"].items()
    }
    is_primary_met = [verdict["verdict"] == "met" for verdict in results["hypotheses"] if verdict["role"] == "primary"]
    return (
        site_rows == published_rows
        and published_met_ids <= met_ids
        and results["success"] == (all if results["plan"]["multiplicity"] == "co-primary" else any)(is_primary_met)
        and _list_flagged_rules(site_results) - set(_WHOLE_STUDY_RULES if label else ()) <= _list_flagged_rules(results)
    )


def _list_flagged_rules(results: Mapping[str, Any]) -> set[str]:
    return {finding["rule"] for finding in results["findings"] if finding["status"] == "flagged"}


def _select_fields(estimate: Mapping[str, Any], label: Mapping[str, str]) -> list[Any]:
    return [estimate["metric"], {**estimate["where"], **label}, *map(estimate.get, _COMPARED_FIELDS)]
