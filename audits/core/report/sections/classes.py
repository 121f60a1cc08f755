"""The confusion matrix of a multi-class endpoint, and the results of each class against the rest."""

from collections.abc import Iterator, Sequence

from audits.core import formatting
from audits.core.report.axes import build_unit_axis
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Block, Cell, Chart, Column, Figure, Paragraph, Row, Series, Table
from audits.core.report.estimates import MODEL_LABELS, Footnotes, group_by_key
from evaluations.core.metrics import METRICS
from evaluations.core.results import Curve, Estimate

_TABLES = {
    "Classification": ("sensitivity", "specificity", "ppv", "npv"),
    "Class probabilities": ("auc", "oe_ratio", "calibration_slope"),
}
_MAX_MATRIX_COLUMNS = 8
_MAX_CLASSES_PER_CHART = 6
"""The number of distinct markers."""
_DOTTED_STYLE = 2


def build_class_blocks(
    context: ReportContext, estimates: Sequence[Estimate], curves: Sequence[Curve]
) -> Iterator[Block]:
    for model, model_estimates in group_by_key(estimates, lambda estimate: estimate.where.model).items():
        suffix = f": {MODEL_LABELS[model].lower()}" if context.results.comparator else ""
        accuracy = context.results.find_estimate("accuracy", model_estimates[0].where, class_=None)
        if accuracy and accuracy.get_confusion():
            yield from _build_confusion_tables(accuracy, f"Confusion matrix{suffix}")
        elif accuracy and (accuracy.decimals or context.results.registered):
            yield Paragraph(text=f"Confusion matrix{suffix}: withheld, since it could reveal a patient's class.")
        for title, metrics in _TABLES.items():
            if table_estimates := [estimate for estimate in model_estimates if estimate.metric in metrics]:
                yield _build_class_table(context, title + suffix, metrics, table_estimates)
    if charts := list(build_class_charts(context, estimates, curves)):
        yield Figure(
            title="", charts=charts, note="Each point is a class. A class whose estimates are missing has none."
        )


def _build_confusion_tables(accuracy: Estimate, title: str) -> Iterator[Table]:
    """Yield the confusion matrix in `accuracy` under `title`, split by columns if it is too wide for a page."""
    confusion = accuracy.get_confusion()
    names = sorted(confusion, key=str.casefold)
    note = "Rows are observed classes, and columns are predicted classes."
    if any(count is None for row in confusion.values() for count in row.values()):
        note += " A dash is a count that is withheld: it is small, or could help to reveal a patient's class."
    for start in range(0, len(names), _MAX_MATRIX_COLUMNS):
        predicted_names = names[start : start + _MAX_MATRIX_COLUMNS]
        rows = [
            Row(
                cells=[
                    Cell(text=observed),
                    *(
                        Cell(
                            text=formatting.format_integer(confusion[observed][predicted]), strong=observed == predicted
                        )
                        for predicted in predicted_names
                    ),
                ]
            )
            for observed in names
        ]
        columns = [
            Column(title="Observed class", width=1.5),
            *(Column(title=formatting.truncate_middle(name, 40), numeric=True) for name in predicted_names),
        ]
        yield Table(title=title + " (continued)" * bool(start), columns=columns, rows=rows, note=note)


def _build_class_table(
    context: ReportContext, title: str, metrics: Sequence[str], estimates: Sequence[Estimate]
) -> Table:
    """Return a table headed `title`, with a row for each class of `estimates` and a column for each of `metrics`."""
    footnotes, rows = Footnotes(), []
    for name, class_estimates in group_by_key(estimates, lambda estimate: estimate.where.class_ or "").items():
        by_metric = {estimate.metric: estimate for estimate in class_estimates}
        cells = (footnotes.build_cell(by_metric.get(metric), context.plan.alpha) for metric in metrics)
        rows.append(Row(cells=[Cell(text=name), *cells]))
    columns = [
        Column(title="Class", width=1.2),
        *(Column(title=METRICS[metric].title, numeric=True) for metric in metrics),
    ]
    methods = dict.fromkeys(estimate.method for estimate in estimates if estimate.method)
    note = f"Under each estimate is its {context.confidence} CI. Methods: {'; '.join(methods)}." if methods else ""
    return Table(title=title, columns=columns, rows=rows, note=footnotes.append_to_note(note))


def build_class_charts(
    context: ReportContext, estimates: Sequence[Estimate], curves: Sequence[Curve]
) -> Iterator[Chart]:
    """Yield charts of the signature's per-class `estimates`, with the released ROC and calibration `curves`."""
    values = {
        (estimate.metric, estimate.where.class_): estimate
        for estimate in estimates
        if estimate.where.class_ and not estimate.where.model and estimate.estimate is not None
    }
    names = [name for metric, name in values if metric == "sensitivity" and ("specificity", name) in values]
    class_curves = {(curve.kind, curve.where.class_): curve for curve in curves if curve.where.class_}
    for start in range(0, len(names), _MAX_CLASSES_PER_CHART):
        roc_series, calibration_series = [], []
        for style, name in enumerate(names[start : start + _MAX_CLASSES_PER_CHART]):
            sensitivity, label = values["sensitivity", name], formatting.truncate_middle(name, 30)
            false_positive_rate = 1 - (values["specificity", name].estimate or 0)
            limits = {"lower": [sensitivity.lower], "upper": [sensitivity.upper]}
            roc_series.append(
                Series(
                    label=label,
                    shape="points",
                    style=style,
                    x=[false_positive_rate],
                    y=[sensitivity.estimate],
                    **limits,
                )
            )
            if curve := class_curves.get(("roc", name)):
                roc_series.append(Series(style=style, x=[0, *curve.x], y=[0, *curve.y]))
            if curve := class_curves.get(("calibration", name)):
                calibration_series.append(Series(label=label, style=style, x=curve.x, y=curve.y))
        yield _build_unit_chart(
            f"Each class against the rest, with {context.confidence} CI",
            ("1 − specificity", "Sensitivity"),
            roc_series,
            "Chance",
        )
        if calibration_series:
            yield _build_unit_chart(
                "Calibration of each class",
                ("Predicted probability", "Observed proportion"),
                calibration_series,
                "Ideal",
            )


def _build_unit_chart(title: str, axis_titles: tuple[str, str], series: list[Series], diagonal_label: str) -> Chart:
    diagonal = Series(label=diagonal_label, shape="guide", style=_DOTTED_STYLE, x=[0, 1], y=[0, 1])
    return Chart(
        title=title,
        description=f"{title}: {axis_titles[1].lower()} against {axis_titles[0].lower()}. The tables give the values.",
        x=build_unit_axis(axis_titles[0]),
        y=build_unit_axis(axis_titles[1]),
        series=[*series, diagonal],
    )
