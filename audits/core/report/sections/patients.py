"""The Patients section: patient flow from enrolment to analysis, and baseline characteristics."""

from collections.abc import Iterator

from audits.core.formatting import WITHHELD_TEXT, format_count, format_integer
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Cell, Column, Row, Section, Table
from audits.core.report.missing_values import build_missing_value_rows
from audits.core.report.sections.group_characteristics import build_group_characteristics_tables, format_quartiles
from audits.core.report.selection import describe_eligibility, list_imputations
from evaluations.core.results import Characteristic

_INELIGIBILITY_LABELS = {
    "other_arm": "In neither arm of the comparison",
    "not_included": "Did not meet the inclusion criterion",
}
_EXCLUSION_LABELS = {
    "assay_failed": "The assay failed",
    "missing_input": "An input of the signature is missing",
    "missing_outcome": "The outcome is missing",
}
_CHARACTERISTIC_LABELS = {
    "arm": "Arm",
    "site": "Site",
    "score": "Signature score",
    "group": "Signature group",
}
_MAX_LISTED_VALUES = 30


def build_patients_section(context: ReportContext) -> Section:
    return Section(
        key="patients",
        title="Patients",
        blocks=[
            _build_flow_table(context),
            *_build_characteristics_tables(context),
            *build_group_characteristics_tables(context),
        ],
    )


def _build_flow_table(context: ReportContext) -> Table:
    patient_flow, is_sampled = context.results.flow, any(cohort.sampling for cohort in context.cohorts)

    def build_stage_row(name: str, patient_count: int | None, note: str = "") -> Row:
        return Row(
            cells=[
                Cell(text=name, note=note, strong=True),
                Cell(),
                Cell(text=format_integer(patient_count), strong=True),
            ]
        )

    def build_exclusion_row(reason: str, patient_count: int | None) -> Row:
        return Row(cells=[Cell(text=f"↓  {reason}"), Cell(text=format_integer(patient_count)), Cell()])

    def build_exclusion_rows(reasons: dict[str, str]) -> Iterator[Row]:
        return (
            build_exclusion_row(text, patient_flow.excluded[key])
            for key, text in reasons.items()
            if patient_flow.excluded.get(key, 0) != 0
        )

    rows = [
        build_stage_row(
            "Enrolled in the parent study",
            patient_flow.enrolled,
            "As declared by the custodian; by default, the number deposited",
        ),
        *(
            [
                build_exclusion_row(
                    "Not sampled, or no specimen was deposited" if is_sampled else "No specimen was deposited",
                    patient_flow.enrolled - patient_flow.deposited,
                )
            ]
            if patient_flow.enrolled > patient_flow.deposited
            else []
        ),
        build_stage_row("Deposited", patient_flow.deposited),
        *build_exclusion_rows(_INELIGIBILITY_LABELS),
        build_stage_row("Eligible", patient_flow.eligible, f"Criterion: {describe_eligibility(context)}"),
        *build_exclusion_rows(_EXCLUSION_LABELS),
        build_stage_row("Analysed", patient_flow.analysed),
        *(
            Row(
                cells=[
                    Cell(
                        text=f"Of these, lacking an input of the {imputation.model}", note=f"It was {imputation.method}"
                    ),
                    Cell(),
                    Cell(text=imputation.patient_count),
                ]
            )
            for imputation in list_imputations(context)
        ),
        *build_missing_value_rows(context),
    ]
    if (endpoint_type := context.get_endpoint_type()).has_events:
        rows.append(
            build_stage_row("With the event", patient_flow.events, endpoint_type.describe_event_window(context.plan))
        )
    notes = []
    if patient_flow.missing_covariates:
        notes.append(
            "Because of missing covariates, the models that use covariates exclude "
            f"{format_count(patient_flow.missing_covariates, 'patient')}."
        )
    if patient_flow.replicates:
        notes.append(
            f"Each patient counts once: {format_count(patient_flow.replicates, 'further specimen')} contributed to "
            "the mean of a "
            "patient's replicates."
        )
    columns = [
        Column(title="Stage", width=5),
        Column(title="Excluded", numeric=True),
        Column(title="Patients", numeric=True),
    ]
    return Table(title=f"Patient flow ({context.plan.endpoints[0]})", columns=columns, rows=rows, note=" ".join(notes))


def _build_characteristics_tables(context: ReportContext) -> Iterator[Table]:
    analysed_count = context.results.flow.analysed
    if rows := [
        row
        for characteristic in context.results.characteristics
        for row in _build_characteristic_rows(characteristic, analysed_count)
    ]:
        columns = [
            Column(title="Characteristic", width=2.5),
            Column(title="Value", width=2.5),
            Column(title="Summary", width=2, numeric=True),
            Column(title="Missing", numeric=True),
        ]
        title = f"Characteristics of the {format_count(analysed_count, 'patient')} analysed"
        note = "Percentages are of all these patients, including those with a missing value."
        if any(cohort.sampling for cohort in context.cohorts):
            note += " The table describes the sample, which over-represents cases, and is not weighted."
        if any(characteristic.missing is None for characteristic in context.results.characteristics):
            note += " Counts below the minimum cell size are withheld, with complementary suppression."
        yield Table(title=title, columns=columns, rows=rows, note=note)


def _build_characteristic_rows(characteristic: Characteristic, analysed_count: int) -> Iterator[Row]:
    name_cell = Cell(text=characteristic.name or _CHARACTERISTIC_LABELS[characteristic.kind], strong=True)
    missing_cell = Cell(
        text=WITHHELD_TEXT if characteristic.missing is None else format_integer(characteristic.missing)
    )
    for value, summary in _summarise_characteristic(characteristic, analysed_count):
        yield Row(cells=[name_cell, Cell(text=value), Cell(text=summary), missing_cell])
        name_cell = missing_cell = Cell()


def _summarise_characteristic(characteristic: Characteristic, analysed_count: int) -> list[tuple[str, str]]:
    if characteristic.quartiles:
        return [("Median (IQR)", format_quartiles(characteristic.quartiles))]
    level_counts = [(value.label, value.patients) for value in characteristic.values]
    if not level_counts:
        return [("", "" if characteristic.missing == analysed_count else WITHHELD_TEXT)]
    unlisted_count = (
        analysed_count - (characteristic.missing or 0) - sum(patient_count for _, patient_count in level_counts)
    )
    if len(level_counts) > _MAX_LISTED_VALUES + 1:
        level_counts.sort(key=lambda value: -value[1])
        remaining_values = level_counts[_MAX_LISTED_VALUES:]
        level_counts[_MAX_LISTED_VALUES:] = [
            (f"{len(remaining_values):,} other values", sum(patient_count for _, patient_count in remaining_values))
        ]
    if unlisted_count:
        level_counts.append(("Withheld or missing", unlisted_count))
    return [
        (label, f"{format_integer(patient_count)} ({patient_count / analysed_count:.1%})")
        for label, patient_count in level_counts
    ]
