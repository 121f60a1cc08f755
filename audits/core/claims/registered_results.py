"""The registered results and related evaluations against which a manuscript is checked."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from audits.core.estimate_names import iter_qualifiers
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate, Verdict
from registry.core.specs.estimate_key import EstimateFilter, EstimateKey

if TYPE_CHECKING:  # `prespec verify` imports this module, and starts faster without NumPy.
    from audits.core.results import Results


class RegisteredResults:
    """The parts of `results` that a check reads, indexed by estimate key."""

    def __init__(self, results: "Results", estimate_documents: Iterable[Mapping[str, Any]] = ()) -> None:
        """`estimate_documents` are further estimates, as JSON. Those of a metric are validated on its first use."""
        self.plan = results.plan
        self.post_hoc = bool(results.history and results.history.post_hoc)
        self.deposit_orders = results.history.deposit_orders if results.history else []
        self.flagged_findings = [finding for finding in results.findings if finding.status == "flagged"]
        self.hypotheses_by_key: dict[EstimateKey, list[Verdict]] = {}
        for verdict in results.hypotheses:
            estimate_key = self.plan.build_estimate_key(verdict.metric, verdict.where)
            self.hypotheses_by_key.setdefault(estimate_key, []).append(verdict)
        self._records_by_metric: dict[str, list[Estimate | Mapping[str, Any]]] = {}
        # Under the signature's metric names, these would be taken for its ratios in a subgroup.
        covariate_effects = (
            effect.model_copy(update={"metric": re.sub("(?=hazard|odds)", "covariate_", effect.metric)})
            for effect in results.covariate_effects
        )
        records: list[Estimate | Mapping[str, Any]] = [
            *estimate_documents,
            *results.estimates,
            *results.complete_cases,
            *covariate_effects,
        ]
        for record in records:
            metric = record.metric if isinstance(record, Estimate) else record["metric"]
            self._records_by_metric.setdefault(metric, []).append(record)
        self._estimates_by_metric: dict[str, dict[EstimateFilter, Estimate]] = {}
        self.metrics = self._records_by_metric.keys()
        self.flow = results.flow
        self.signature_name = results.signature.name
        self.comparator_name = results.comparator.name if results.comparator else ""
        self.reference_group = next(iter(results.signature.group_labels), None)
        treatments = [cohort.spec.treatment for cohort in results.cohorts if cohort.spec.treatment]
        self.arm_labels = {
            arm: [label for treatment in treatments for label in getattr(treatment, arm)]
            for arm in ("control", "treated")
        }
        self.other_counts = set(_iter_other_counts(results))
        """The released counts of patients and events that belong to no estimate."""

    def format_name(self, estimate_key: EstimateKey) -> str:
        """Return `estimate_key` in words, such as `Survival, low group`."""
        metric = estimate_key.metric
        title = METRICS[metric].title if metric in METRICS else metric.replace("_", " ").capitalize()
        return ", ".join([title, *iter_qualifiers(estimate_key.where)])

    def list_estimates(self) -> list[Estimate]:
        return [estimate for metric in self.metrics for estimate in self.list_by_metric(metric)]

    def has_filter(self, metric: str, fields: Mapping[str, Any]) -> bool:
        """Return whether an estimate of `metric` has a filter with exactly `fields`."""
        return (metric, frozenset(fields.items())) in self._filter_index

    @cached_property
    def _filter_index(self) -> set[tuple[str, frozenset[tuple[str, Any]]]]:
        return {
            (estimate.metric, frozenset(estimate.where.get_set_fields().items())) for estimate in self.list_estimates()
        }

    def resolve_key(self, metric: str, where: EstimateFilter) -> EstimateKey:
        """Return the estimate key for `metric` and `where`, matching labels case-insensitively if unambiguous."""
        estimate_key = self.plan.build_estimate_key(metric, where)
        if self.find_estimate(estimate_key):
            return estimate_key
        folded_filter = str(estimate_key.where).casefold()
        matching_keys = [
            estimate.key for estimate in self.list_by_metric(metric) if str(estimate.where).casefold() == folded_filter
        ]
        return matching_keys[0] if len(matching_keys) == 1 else estimate_key

    def find_estimate(self, estimate_key: EstimateKey) -> Estimate | None:
        return self._index_estimates(estimate_key.metric).get(estimate_key.where)

    def list_by_metric(self, metric: str) -> list[Estimate]:
        return list(self._index_estimates(metric).values())

    def _index_estimates(self, metric: str) -> dict[EstimateFilter, Estimate]:
        if metric in self.metrics and metric not in self._estimates_by_metric:
            estimates = map(Estimate.model_validate, self._records_by_metric[metric])
            self._estimates_by_metric[metric] = {estimate.where: estimate for estimate in estimates}
        return self._estimates_by_metric.get(metric, {})

    def list_by_filter(self, where: EstimateFilter) -> list[Estimate]:
        return [estimate for metric in self.metrics if (estimate := self.find_estimate(EstimateKey(metric, where)))]


def _iter_other_counts(results: "Results") -> Iterator[int | None]:
    group_summaries = (summary for group in results.group_characteristics for summary in group.characteristics)
    for characteristic in (*results.characteristics, *group_summaries):
        yield from (characteristic.missing, *(value.patients for value in characteristic.values))
    for cohort in results.cohorts:
        yield from (cohort.totals.patients, cohort.totals.specimens)
        for totals in cohort.totals.endpoints.values():
            yield from (totals.patients, totals.events, totals.competing)


@dataclass(frozen=True)
class OtherEvaluation:
    """Another study of the same signature that has been unblinded."""

    study: str | None
    """The study id, or None if withheld: an embargo also hides which signature a study evaluates."""
    success: bool | None
    """Whether the study succeeded, or None if it is withheld, is running, or its run failed."""
    is_earlier: bool
    same_team: bool
    embargoed: bool = False
    conclusion: str = ""
    """A `Conclusion`. Empty wherever `success` is None."""

    def apply_embargo(
        self, *, readable_ids: Container[str | None], citable_ids: Container[str | None]
    ) -> "OtherEvaluation":
        """Withhold an embargoed study's result if it is not in `readable_ids`, and its id if not in `citable_ids`."""
        if not self.embargoed or self.study in readable_ids:
            return self
        return replace(self, study=self.study if self.study in citable_ids else None, success=None, conclusion="")


@dataclass(frozen=True)
class VerifiedResults:
    """A reported study's results and their ledger verification, at the time of a check."""

    results: RegisteredResults
    ledger_error: str
    """The error from verifying the results against the ledger. Empty on success."""
    order_error: str
    """The error from verifying that the lock precedes the unblinding. Empty on success."""
    ledger_size: int
    other_evaluations: Sequence[OtherEvaluation]
    anonymous: bool = False
    """Whether the check is through an anonymous link, so that `other_evaluations` have pseudonyms."""
