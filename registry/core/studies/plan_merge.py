"""Three-way merge of two concurrent edits of a plan."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Document = Mapping[str, Any]
_SET_KEYS = ("cohorts", "strata", "covariates", "linear", "subgroups", "thresholds")


@dataclass(frozen=True)
class PlanMerge:
    document: dict[str, Any]
    """The merged plan. It is not validated, because two valid edits can be incompatible."""
    conflicting_keys: list[str]
    """The keys that the edits set to different values, such as `title` or `disclosures.funding`."""
    conflicting_hypothesis_ids: list[str]
    """The hypotheses that the edits changed differently, or that one changed and the other removed."""


def merge_plans(*, base: Document, saved: Document, submitted: Document) -> PlanMerge:
    """Merge `saved` and `submitted`, which are both edits of `base`. A conflicting key takes the submitted value."""
    document, conflicting_keys = _merge_mappings(base, saved, submitted)
    for key in set(conflicting_keys) & set(_SET_KEYS):
        removed_items = [element for element in base[key] if element not in saved[key] or element not in submitted[key]]
        document[key] = [
            element for element in dict.fromkeys([*saved[key], *submitted[key]]) if element not in removed_items
        ]
    document["disclosures"], disclosure_keys = _merge_mappings(
        base["disclosures"], saved["disclosures"], submitted["disclosures"]
    )
    document["hypotheses"], hypothesis_ids = _merge_hypotheses(base, saved, submitted)
    conflicting_keys = ["imputation.datasets" if key == "imputation" else key for key in conflicting_keys]
    scalar_keys = [key for key in conflicting_keys if key not in (*_SET_KEYS, "disclosures", "hypotheses")]
    return PlanMerge(document, scalar_keys + [f"disclosures.{key}" for key in disclosure_keys], hypothesis_ids)


def generate_hypothesis_id(existing_ids: Iterable[str]) -> str:
    """Return an id such as `H4` whose number exceeds both the count of `existing_ids` and every number in them."""
    ids = list(existing_ids)
    hypothesis_numbers = [int(match[1]) for text in ids if (match := re.fullmatch(r"H([0-9]{1,9})", text.strip()))]
    return f"H{max([len(ids), *hypothesis_numbers]) + 1}"


def _merge_mappings(
    base_document: Document, saved_document: Document, submitted_document: Document
) -> tuple[dict[str, Any], list[str]]:
    """Merge `saved_document` and `submitted_document` against their common ancestor, `base_document`.

    Return the merged mapping and the conflicting keys.
    """
    merged_mapping, conflicting_keys = {}, []
    for key in dict.fromkeys([*saved_document, *submitted_document]):
        base_value, saved_value, submitted_value = (
            base_document.get(key),
            saved_document.get(key),
            submitted_document.get(key),
        )
        if saved_value != base_value and submitted_value not in (base_value, saved_value):
            conflicting_keys.append(key)
        value = saved_value if submitted_value == base_value else submitted_value
        if value is not None:
            merged_mapping[key] = value
    return merged_mapping, conflicting_keys


def _merge_hypotheses(*documents: Document) -> tuple[list[Document], list[str]]:
    """Return the hypotheses merged by id, and the conflicting ids. `documents` are the base, saved and submitted plans.

    If both edits added a hypothesis with the same id, the submitted one is kept under a new id.
    """
    base_hypotheses, saved_hypotheses, submitted_hypotheses = (
        {hypothesis["id"]: hypothesis for hypothesis in document["hypotheses"]} for document in documents
    )
    merged_hypotheses, conflicting_ids = _merge_mappings(base_hypotheses, saved_hypotheses, submitted_hypotheses)
    for hypothesis_id in conflicting_ids:
        if hypothesis_id not in base_hypotheses:
            new_id = generate_hypothesis_id(merged_hypotheses)
            merged_hypotheses[hypothesis_id], merged_hypotheses[new_id] = (
                saved_hypotheses[hypothesis_id],
                submitted_hypotheses[hypothesis_id] | {"id": new_id},
            )
        elif hypothesis_id not in submitted_hypotheses:
            merged_hypotheses[hypothesis_id] = saved_hypotheses[hypothesis_id]
    return list(merged_hypotheses.values()), [
        hypothesis_id for hypothesis_id in conflicting_ids if hypothesis_id in base_hypotheses
    ]
