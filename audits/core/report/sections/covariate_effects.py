"""The table of the covariates' own hazard or odds ratios."""

from collections.abc import Iterator

from audits.core.formatting import format_p_value
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Cell, Column, Row, Table
from audits.core.report.estimates import Footnotes, group_by_key
from evaluations.core.metrics import METRICS


def build_covariate_effect_tables(context: ReportContext) -> Iterator[Table]:
    """Yield the table, unless the results have no covariate effects, as in version 0.1.0."""
    effects_by_term = group_by_key(context.results.covariate_effects, lambda effect: effect.where.subgroup)
    if not effects_by_term:
        return
    footnotes, rows, alpha = Footnotes(), [], context.plan.alpha
    for effects in effects_by_term.values():
        cells = [Cell(text=f"{effects[0].where.subgroup}, {effects[0].method}")]
        for effect in effects:
            cells += [footnotes.build_cell(effect, alpha), Cell(text=format_p_value(effect.p, alpha))]
        rows.append(Row(cells=cells))
    ratio_name = METRICS[context.get_endpoint_type().ratio_metric].title.lower()
    columns = [Column(title="Covariate", width=38)]
    for prefix in ("Unadjusted", "Adjusted"):
        columns += [
            Column(title=f"{prefix} {ratio_name} ({context.confidence} CI)", width=21, numeric=True),
            Column(title="p", width=10, numeric=True),
        ]
    note = (
        "Adjusted ratios are from the model with all the covariates and the signature's score, on complete cases. A "
        "covariate with a spline term is summarised between its upper and lower quartiles."
    )
    yield Table(title="Effects of the covariates", columns=columns, rows=rows, note=footnotes.append_to_note(note))
