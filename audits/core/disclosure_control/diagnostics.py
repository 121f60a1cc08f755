"""Suppress the parts of the diagnostics that describe small sets of patients."""

from collections.abc import Callable, Sequence

import numpy as np

from audits.core.disclosure_control.budget import MIN_COUNTED_LEVEL_SIZE
from audits.core.disclosure_control.complementary import select_suppressed_columns
from audits.core.disclosure_control.differencing import Span
from audits.core.disclosure_control.event_counts import EventCounts
from audits.core.findings import Finding
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.data.subsets import SubsetKey
from evaluations.core.diagnostics.batches import MAX_PLOTTED_LEVELS, get_batch_levels
from evaluations.core.diagnostics.cohort_inputs import DiagnosticCohort, build_diagnostic_cohorts
from evaluations.core.diagnostics.schemas import Batches, BatchVariableSummary, Diagnostics, Level, Proxy
from registry.core.base.array_types import BoolArray

POOLED_LEVEL_LABEL = "(others, withheld)"
_CONCORDANCE_FIELDS = ("concordance", "concordance_within", "concordance_within_lower")

LevelAdmission = Callable[[str, str], bool]
"""Given a provenance role and a label, returns whether that level's event count may be released, and records it."""


def release_diagnostics(diagnostics: Diagnostics, findings: Sequence[Finding], counts: EventCounts) -> Diagnostics:
    """Return `diagnostics` with small sets suppressed, not yet rounded. `counts` is the main endpoint's.

    Only the proxies that one of `findings` quotes can be released.
    """
    patients = counts.patients
    if counts.is_fully_suppressed:
        return Diagnostics(overlaps=diagnostics.overlaps, duplicates=diagnostics.duplicates, failed=diagnostics.failed)
    diagnostic_cohorts = build_diagnostic_cohorts(patients.patient_table) if diagnostics.batches else []
    return diagnostics.model_copy(
        update={
            "batches": [
                _release_validation_batches(batches, diagnostic_cohort, counts)
                if not diagnostic_cohort.is_development
                else batches
                for batches, diagnostic_cohort in zip(diagnostics.batches, diagnostic_cohorts, strict=True)
            ],
            "shifts": [shift for shift in diagnostics.shifts if _is_cohort_released(shift.cohort, counts)],
            "sampling_signs": [
                signs for signs in diagnostics.sampling_signs if _is_cohort_released(signs.cohort, counts)
            ],
            "proxies": _select_quoted_proxies(diagnostics.proxies, findings, counts),
            "attrition": [
                attrition.model_copy(update={"differences": []})
                if any(map(patients.is_below_minimum, (attrition.lost, attrition.analysed)))
                else attrition
                for attrition in diagnostics.attrition
            ],
            "follow_up": [
                summary for summary in diagnostics.follow_up if not patients.is_below_minimum(summary.at_risk)
            ],
        }
    )


def _select_quoted_proxies(proxies: Sequence[Proxy], findings: Sequence[Finding], counts: EventCounts) -> list[Proxy]:
    """Return the outcome `proxies` that one of `findings` quotes, or none if `counts` has too few outcomes.

    The others are suppressed, because each discloses the cases' sum of ranks on a known input.
    """
    patients = counts.patients
    if patients.has_too_few_outcomes(patients.count_outcomes(patients.analysed), at_horizon=False):
        return []
    quoted_evidence = [
        finding.evidence for finding in findings if finding.status == "flagged" or "proxy" in counts.allowance.extras
    ]
    return [proxy for proxy in proxies if proxy.model_dump() in quoted_evidence]


def release_development_diagnostics(
    diagnostics: Diagnostics, patient_table: PatientTable, min_cell_size: int
) -> Diagnostics:
    """Return `diagnostics` with the development cohort's sets of fewer than `min_cell_size` patients suppressed.

    `patient_table` supplies the cohorts. Development patients are in no estimate, so they have their own `Span`.
    """
    if not diagnostics.batches:
        return diagnostics
    released_batches = []
    for batches, diagnostic_cohort in zip(diagnostics.batches, build_diagnostic_cohorts(patient_table), strict=True):
        if diagnostic_cohort.is_development and not diagnostic_cohort.cohort.spec.public:
            span = Span(np.ones(len(diagnostic_cohort.rows), dtype=bool), min_cell_size)
            released_batches.append(
                _release_batches(batches, min_cell_size, set(), _build_admission(diagnostic_cohort, span.try_add_set))
            )
        else:
            released_batches.append(batches)
    return diagnostics.model_copy(update={"batches": released_batches})


def find_changed_diagnostics(exact_diagnostics: Diagnostics, released_diagnostics: Diagnostics) -> set[str]:
    """Return the names of the fields that differ between `exact_diagnostics` and `released_diagnostics`.

    `cohorts` is included if a provenance variable or a concordance is suppressed, and `proxies` only if no proxy is
    released.
    """

    def count_entries(diagnostics: Diagnostics) -> int:
        return sum(
            1 + (variable.concordance is not None) for batches in diagnostics.batches for variable in batches.variables
        )

    changed_names = {name for name, summary in released_diagnostics if summary != getattr(exact_diagnostics, name)}
    if released_diagnostics.proxies:
        changed_names.discard("proxies")
    return (
        changed_names | {"cohorts"}
        if count_entries(exact_diagnostics) != count_entries(released_diagnostics)
        else changed_names
    )


def _is_cohort_released(cohort: str, counts: EventCounts) -> bool:
    subset = SubsetKey(cohort=cohort)
    return subset not in counts.parents or counts.is_released(subset)


def _build_admission(diagnostic_cohort: DiagnosticCohort, admit_mask: Callable[[BoolArray], bool]) -> LevelAdmission:
    """Return a function of a provenance variable's role and a level's label that decides on that level's release.

    It calls `admit_mask` with the level's mask over `diagnostic_cohort.rows`.
    """
    levels = {
        role: get_batch_levels(str(role), column)
        for role, column in diagnostic_cohort.cohort.provenance.iloc[diagnostic_cohort.rows].items()
    }
    return lambda role, label: admit_mask(np.asarray(levels[role] == label))


def _release_validation_batches(batches: Batches, diagnostic_cohort: DiagnosticCohort, counts: EventCounts) -> Batches:
    if not _is_cohort_released(batches.cohort, counts):
        return _strip_batches(batches)
    patients = counts.patients
    is_this_cohort = np.array([cohort is diagnostic_cohort.cohort for cohort in patients.patient_table.inputs.cohorts])
    in_cohort = is_this_cohort[patients.patient_table.cohort] & patients.analysed

    def admit_mask(mask: BoolArray) -> bool:
        table_mask = in_cohort.copy()
        table_mask[in_cohort] = mask
        return patients.admit_mask(table_mask)

    suppressed_sites = {str(site.site) for site in counts.list_parents("site") if not counts.is_released(site)}
    admit_level = _build_admission(diagnostic_cohort, admit_mask)

    def admit_level_within_budget(role: str, label: str) -> bool:
        return (role == "site" or "provenance" in counts.allowance.extras) and admit_level(role, label)

    released_summary = _release_batches(batches, patients.min_cell_size, suppressed_sites, admit_level_within_budget)
    if not patients.has_too_few_outcomes(patients.count_outcomes(in_cohort), at_horizon=False):
        return released_summary
    variables = [
        variable.model_copy(update=dict.fromkeys(_CONCORDANCE_FIELDS)) for variable in released_summary.variables
    ]
    return released_summary.model_copy(update={"variables": variables})


def _strip_batches(batches: Batches) -> Batches:
    return Batches(cohort=batches.cohort, development=batches.development, patients=batches.patients)


def _release_batches(
    batches: Batches, min_cell_size: int, suppressed_sites: set[str], admit_level: LevelAdmission
) -> Batches:
    if 0 < batches.patients < min_cell_size:
        return _strip_batches(batches)
    variables = [
        _release_variable(
            variable,
            batches.patients,
            min_cell_size,
            suppressed_sites if variable.role == "site" else set(),
            admit_level,
        )
        for variable in batches.variables
    ]
    return batches.model_copy(update={"variables": variables})


def _release_variable(
    variable: BatchVariableSummary,
    patient_count: int,
    min_cell_size: int,
    suppressed_levels: set[str],
    admit_level: LevelAdmission,
) -> BatchVariableSummary:
    """Return `variable` with the levels below `min_cell_size`, and their complementary levels, pooled into one.

    The pooled level has no event count or PCA ellipse. Variables such as run date and lot intersect each other and the
    sites, so the event counts of their small levels are suppressed too.

    `patient_count` is the total over all levels. The labels in `suppressed_levels` are always pooled, and `admit_level`
    decides whether each other level keeps its event count.
    """
    sizes = {level.label: [level.patients] for level in variable.levels}
    unplotted_labels = sorted(sizes, key=sizes.__getitem__, reverse=True)[MAX_PLOTTED_LEVELS:]
    pooled_labels = select_suppressed_columns(
        [patient_count], sizes, min_cell_size, {*unplotted_labels, *suppressed_levels}
    )
    levels = []
    for level in (level for level in variable.levels if level.label not in pooled_labels):
        is_counted = (variable.role == "site" or level.patients >= MIN_COUNTED_LEVEL_SIZE) and admit_level(
            variable.role, level.label
        )
        levels.append(level if is_counted else level.model_copy(update={"events": None}))
    if pooled_labels:
        levels.append(Level(label=POOLED_LEVEL_LABEL, patients=sum(sizes[label][0] for label in pooled_labels)))
    cluster_sizes = {index: [ellipse.patients] for index, ellipse in enumerate(variable.clusters)}
    suppressed_clusters = select_suppressed_columns(
        [sum(size for (size,) in cluster_sizes.values())], cluster_sizes, min_cell_size
    )
    clusters = [ellipse for index, ellipse in enumerate(variable.clusters) if index not in suppressed_clusters]
    return variable.model_copy(update={"levels": levels, "clusters": clusters})
