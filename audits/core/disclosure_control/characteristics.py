"""Suppress and round the patients' characteristics."""

from collections.abc import Sequence
from itertools import chain

from audits.core.disclosure_control.complementary import select_suppressed_columns
from audits.core.disclosure_control.event_counts import EventCounts
from audits.core.disclosure_control.rounding import round_quartiles
from audits.core.results import Results
from evaluations.core.data.subsets import ALL_PATIENTS, Subgroup, SubsetKey
from evaluations.core.results import Characteristic, GroupCharacteristics


def release_characteristics(characteristics: list[Characteristic], counts: EventCounts) -> list[Characteristic]:
    if counts.is_fully_suppressed:
        return []
    return [
        (_release_category if characteristic.values else _release_number)(characteristic, counts)
        for characteristic in characteristics
    ]


def release_group_characteristics(results: Results, counts: EventCounts) -> list[GroupCharacteristics]:
    """Return the characteristics by group in `results`, or none unless `counts` releases every group."""
    groups = results.group_characteristics
    if counts.is_fully_suppressed or not all(counts.is_released(SubsetKey(group=group.group)) for group in groups):
        return []
    if any(counts.patients.is_below_minimum(group.patients) for group in groups):
        return []
    overall_summaries = {
        (summary.kind, summary.name): summary for summary in release_characteristics(results.characteristics, counts)
    }
    sizes = [group.patients for group in groups]
    variables = [
        _release_across_groups(summaries, overall_summaries[summaries[0].kind, summaries[0].name], sizes, counts)
        for summaries in zip(*(group.characteristics for group in groups), strict=True)
    ]
    return [
        group.model_copy(update={"characteristics": [variable[index] for variable in variables]})
        for index, group in enumerate(groups)
    ]


def _release_across_groups(
    summaries: Sequence[Characteristic], overall_summary: Characteristic, sizes: list[int], counts: EventCounts
) -> list[Characteristic]:
    """Return one variable's `summaries` in groups of `sizes`, given its released `overall_summary`.

    A level or a missing count is withheld in every group or in none, since the overall count would give it.
    """
    min_cell_size = counts.patients.min_cell_size
    counts_by_group = [{value.label: value.patients for value in summary.values} for summary in summaries]
    columns = {
        label: [group_counts.get(label, 0) for group_counts in counts_by_group] for label in chain(*counts_by_group)
    }
    withheld_labels = columns.keys() - {value.label for value in overall_summary.values}
    suppressed_labels = select_suppressed_columns(sizes, columns, min_cell_size, withheld_labels) if columns else set()
    missing_counts = [summary.missing or 0 for summary in summaries]
    known_counts = [size - missing_count for size, missing_count in zip(sizes, missing_counts, strict=True)]
    hides_missing = (
        bool(suppressed_labels)
        or overall_summary.missing is None
        or any(map(counts.patients.is_below_minimum, (*missing_counts, *known_counts)))
    )
    return [
        round_quartiles(
            summary.model_copy(
                update={
                    "values": [value for value in summary.values if value.label not in suppressed_labels],
                    "quartiles": summary.quartiles if known_count >= 4 * min_cell_size else [],
                    "missing": None if hides_missing else summary.missing,
                }
            ),
            known_count,
        )
        for summary, known_count in zip(summaries, known_counts, strict=True)
    ]


def _release_number(number: Characteristic, counts: EventCounts) -> Characteristic:
    """Return the numeric characteristic `number` rounded, with small counts suppressed.

    Its quartiles are suppressed if a quarter of its patients is below the minimum cell size of `counts`.
    """
    patients = counts.patients
    known_count = patients.get_size(ALL_PATIENTS) - (number.missing or 0)
    quartiles = number.quartiles if known_count >= 4 * patients.min_cell_size else []
    missing_count = None if any(map(patients.is_below_minimum, (number.missing, known_count))) else number.missing
    return round_quartiles(number.model_copy(update={"quartiles": quartiles, "missing": missing_count}), known_count)


def _release_category(category: Characteristic, counts: EventCounts) -> Characteristic:
    """Return the categorical characteristic `category` without the values that `counts` suppresses.

    If any value is suppressed, so is `missing`, which may be its complementary cell.
    """
    sizes = {value.label: [value.patients] for value in category.values}
    suppressed_labels = [label for label in sizes if _is_subset_suppressed(category, label, counts)]
    patient_count = counts.patients.get_size(ALL_PATIENTS)
    suppressed_columns = select_suppressed_columns(
        [patient_count], sizes, counts.patients.min_cell_size, suppressed_labels
    )
    released_counts = [value for value in category.values if value.label not in suppressed_columns]
    return category.model_copy(
        update={"values": released_counts, "missing": None if suppressed_columns else category.missing}
    )


def _is_subset_suppressed(category: Characteristic, label: str, counts: EventCounts) -> bool:
    if category.kind == "group":
        return not counts.is_released(SubsetKey(group=label))
    if category.kind == "covariate":
        subset = SubsetKey(subgroup=Subgroup(covariate=category.name, label=label))
    else:
        subset = ALL_PATIENTS.replace_fields(**{category.kind: label})
    return subset in counts.parents and not counts.is_released(subset)
