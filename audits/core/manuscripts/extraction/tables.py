"""Extraction of the statements in a table, whether it is a manuscript's own or a table of claims."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, get_args

from audits.core.manuscripts.document import Table
from audits.core.manuscripts.extraction import metric_names, table_cells
from audits.core.manuscripts.extraction.assertions import INTEGER, parse_integer
from audits.core.manuscripts.extraction.metric_names import DIFFERENCE, OTHER_QUANTITY, OUTCOME_METRICS
from audits.core.manuscripts.extraction.numbers import INTERVAL_NAME, Value, parse_number
from audits.core.manuscripts.extraction.table_layout import Cell, Layout, Row
from audits.core.manuscripts.statements import Context, Role, Statement, VerdictName
from evaluations.core.metrics import METRICS
from registry.core.specs.estimate_key import EstimateFilter

CELL_SEPARATOR = " | "

_FILTER_KEYS = [field.alias or name for name, field in EstimateFilter.model_fields.items()]
_WHERE_KEY_PATTERN = re.compile(rf"(?:^|[,;])\s*({'|'.join(_FILTER_KEYS)})\s*[:=]\s*", re.IGNORECASE)
_PERCENT_PATTERN = re.compile(r"(?<![\d.])(?<!\d )%|per ?cent(?!ile|age point)", re.IGNORECASE)
_SUMMARY_PATTERN = re.compile(r"\b(?:median|mean)\b(?! follow)|IQR|\brange\b|\b(?:n|no\.?) ?\(%\)", re.IGNORECASE)
_VERDICTS: dict[str, VerdictName] = {
    **{name.replace("-", " "): name for name in get_args(VerdictName)},
    "yes": "met",
    "no": "not-met",
}
_HEADING_ONLY_PATTERN = re.compile(r"(?i)estimate|value|result")


@dataclass
class _CellResult:
    value: Value
    cell_index: int
    heading: str
    has_interval_cell: bool = False
    is_unreadable: bool = False
    counts: dict[str, int] = field(default_factory=dict)


@dataclass
class _ParsedRow:
    results: list[_CellResult] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    filters: dict[str, str] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    role: Role | None = None
    verdict: VerdictName | None = None


@dataclass(frozen=True)
class TableExtractor:
    table: Table
    layout: Layout
    name: str
    """The table's name in a statement's location, such as `Table 2`."""
    is_claims_table: bool

    def extract_statements(self) -> list[Statement]:
        """Return the statements in the table, or none if it has no results, as with baseline characteristics."""
        statements = [statement for row in self.layout.rows for statement in self._extract_row(row)]
        has_results = self.is_claims_table or any(
            statement.metric and (not statement.is_tentative or statement.lower) for statement in statements
        )
        has_intervals = any(re.search(INTERVAL_NAME, text) for text in self.layout.header_texts)
        return statements if has_results or has_intervals else []

    @property
    def caption(self) -> str:
        return " ".join([self.table.caption, *self.layout.titles]).strip()

    def _extract_row(self, row: Row) -> Iterator[Statement]:
        parsed_row = self._parse_row(row)
        label = ", ".join(parsed_row.labels)
        quote = CELL_SEPARATOR.join(cell.text for cell in row.cells if cell.text)
        fields: dict[str, Any] = {"location": f"{self.name}, row {row.number}", "quote": quote, "is_in_table": True}
        context = Context(
            shared=self.caption,
            distant=" ".join([*self.table.notes, *self.layout.notes])[:500],
            filters=parsed_row.filters,
            is_fully_keyed=any(cell.role == "where" for cell in row.cells),
        )
        results = parsed_row.results
        count_role = table_cells.classify_column(label)
        if count_role in ("n", "events") and not any(result.value.lower for result in results):
            for result in results:
                if match := re.match(INTEGER, row.cells[result.cell_index].text):
                    row_context = context.model_copy(update={"labels": [result.heading * self.table.is_aligned]})
                    counts: dict[str, Any] = {count_role: parse_integer(match[0])}
                    yield Statement(kind="count", **counts, span=_get_span(row, result), context=row_context, **fields)
            return
        if not results and parsed_row.counts and label:
            counts = dict(parsed_row.counts)
            yield Statement(kind="count", **counts, context=context.model_copy(update={"labels": [label]}), **fields)
        for index, result in enumerate(results):
            labels = [label, result.heading, row.subheading]
            series = {} if self.table.is_aligned else {"series_index": index, "series_length": len(results)}
            cell_context = context.model_copy(update={"labels": labels} | series)
            statement = self._build_statement(row, parsed_row, result, cell_context, fields)
            yield from filter(None, [statement])

    def _build_statement(
        self, row: Row, parsed_row: _ParsedRow, result: _CellResult, context: Context, fields: dict[str, Any]
    ) -> Statement | None:
        value, cell = result.value, row.cells[result.cell_index]
        label, heading, subheading = context.labels
        if not self.table.is_aligned:
            heading = _select_spaced_heading(heading, context)
        metric, is_tentative, other_metrics = _select_metric(
            value, [cell.text, label, heading, subheading], self.caption
        )
        # Beside an estimate with its interval, a lone number in an unrecognised column can be any other statistic.
        is_named_column = _list_metrics(heading) or _HEADING_ONLY_PATTERN.match(heading)
        is_tentative |= not (value.lower or value.p or is_named_column) and any(
            other.value.lower for other in parsed_row.results
        )
        is_summary = _SUMMARY_PATTERN.search(f"{label} {heading}") and (
            metric in (None, *OUTCOME_METRICS) or is_tentative
        )
        is_integer = (value.estimate or "").isdecimal() and value.lower is None
        is_result = value.lower or (metric and not (is_integer and (is_tentative or "(" in cell.text)))
        if not (is_result or _HEADING_ONLY_PATTERN.match(heading)) or (
            is_summary and not re.search(INTERVAL_NAME, heading)
        ):
            return None
        is_unity = value.lower is None and re.fullmatch(r"1(?:[.·]0+)?", value.estimate or "")
        if is_unity and metric and ("hazard_ratio" in metric or "odds_ratio" in metric):
            return None
        if self.is_claims_table and table_cells.parse_value_cell(cell.text) == replace(
            value, lower=None, upper=None, p=None
        ):
            table_cells.restore_trailing_zeros(value, result.has_interval_cell)
        is_ratio = metric in METRICS and METRICS[metric].scale in ("ratio", "test")
        if not is_ratio and _PERCENT_PATTERN.search(f"{label} {heading if self.table.is_aligned else ''}"):
            _append_percent_signs(value)
        unit = re.search(r"\b(?:year|month|day|point)s\b", f"{label} {heading}")
        counts: dict[str, Any] = result.counts
        return Statement(
            metric=metric,
            **{name: getattr(value, name) for name in ("estimate", "lower", "upper", "p", "confidence_level")},
            **counts,
            unit=unit[0] if unit and (metric == "median_follow_up" or unit[0] == "points") else None,
            role=parsed_row.role or _find_role(f"{label} {subheading}"),
            verdict=parsed_row.verdict if len(parsed_row.results) == 1 else None,
            span=_get_span(row, result),
            is_tentative=is_tentative or result.is_unreadable,
            other_metrics=other_metrics,
            context=context,
            **fields,
        )

    def _parse_row(self, row: Row) -> _ParsedRow:
        parsed_row = _ParsedRow()
        for index, cell in enumerate(row.cells):
            if table_cells.is_blank(cell.text) or cell.role in ("ignored", "study"):
                if cell.role is None and index and cell.text:
                    parsed_row.results.append(_CellResult(Value(0, 0), index, cell.heading))
            elif cell.role in ("interval", "lower", "upper", "p"):
                _add_number(parsed_row, cell, index)
            elif cell.role:
                _add_attribute(parsed_row, cell)
            elif cell.heading.lower() in _FILTER_KEYS:
                parsed_row.filters[cell.heading.lower()] = cell.text
                parsed_row.labels.append(cell.text)
            else:
                _add_label_or_value(parsed_row, cell, index)
        # A blank cell separated the interval and p columns of its neighbours, and has no statement of its own.
        parsed_row.results = [
            result for result in parsed_row.results if result.is_unreadable or result.value != Value(0, 0)
        ]
        for result in parsed_row.results:
            result.counts = parsed_row.counts | result.counts
        return parsed_row


def _add_label_or_value(parsed_row: _ParsedRow, cell: Cell, index: int) -> None:
    value = table_cells.parse_value_cell(cell.text)
    is_estimate_column = _HEADING_ONLY_PATTERN.match(cell.heading) or re.search(INTERVAL_NAME, cell.heading)
    if value and (index or value.lower or is_estimate_column):
        parsed_row.results.append(_CellResult(value, index, cell.heading, counts=dict(parsed_row.counts)))
    elif index and is_estimate_column and (re.search(r"\d", cell.text) or len(parsed_row.labels) == 1):
        parsed_row.results.append(_CellResult(Value(0, 0), index, cell.heading, is_unreadable=True))
    elif verdict := cell.text.lower() in ("met", "not met") and _VERDICTS[cell.text.lower()]:
        parsed_row.verdict = verdict
    elif cell.text not in parsed_row.labels:
        parsed_row.labels.append(cell.text)


def _add_number(parsed_row: _ParsedRow, cell: Cell, index: int) -> None:
    """Add the interval, limit or p-value in `cell`, which is in column `index`, to the last result of `parsed_row`."""
    name = "lower" if cell.role == "interval" else str(cell.role)
    names_test = cell.role == "p" and any(
        metric_names.is_test(metric) or metric == "interaction" for metric in _list_metrics(cell.heading)
    )
    if names_test or not parsed_row.results or getattr(parsed_row.results[-1].value, name):
        parsed_row.results.append(_CellResult(Value(0, 0), index, cell.heading))
    result = parsed_row.results[-1]
    if cell.role == "interval":
        result.value.lower, result.value.upper = table_cells.parse_interval_cell(cell.text) or (None, None)
        result.has_interval_cell = True
    elif cell.role == "p":
        result.value.p = table_cells.parse_p_cell(cell.text)
    else:
        limit = table_cells.parse_value_cell(cell.text)
        setattr(result.value, name, limit and limit.estimate)
    result.is_unreadable |= getattr(result.value, name) is None


def _add_attribute(parsed_row: _ParsedRow, cell: Cell) -> None:
    text = table_cells.remove_footnote_marks(cell.text).lower()
    if cell.role == "role":
        parsed_row.role = next((role for role in get_args(Role) if role in text), None) or _find_role(text)
    elif cell.role == "verdict":
        parsed_row.verdict = _VERDICTS.get(text.replace("-", " "))
    elif cell.role == "where":
        leading_text, *tokens = _WHERE_KEY_PATTERN.split(cell.text.removeprefix("{").removesuffix("}"))
        parsed_row.filters |= dict(zip(map(str.lower, tokens[::2]), tokens[1::2], strict=True))
        parsed_row.labels += filter(None, [leading_text])
    else:
        names = str(cell.role).split("/")
        counts = re.findall(INTEGER, text) if re.match(r"\d", text) else []
        parsed_row.counts |= dict(zip(names, map(parse_integer, counts), strict=False))


def _find_role(text: str) -> Role | None:
    if re.search(r"exploratory|post[- ]hoc", text, re.IGNORECASE):
        return "exploratory"
    match = re.search(r"\b(primary|secondary)(?: hypothes[ie]s|\)|(?=,|$))", text.strip(), re.IGNORECASE)
    return None if match is None else "primary" if match[1].lower() == "primary" else "secondary"


@lru_cache(maxsize=4096)
def _list_metrics(text: str) -> tuple[str, ...]:
    if text in METRICS:
        return (text,)
    if text == "C":
        return (metric_names.C_INDEX,)
    mentions = metric_names.find_metric_mentions(text) if re.search(r"[^\W\d]", text) else []
    return tuple(mention.metric for mention in mentions)


def _select_spaced_heading(header: str, context: Context) -> str:
    """Return the part of the line `header` that names the metric of the value at `context.series_index`."""
    mentions = [mention for mention in metric_names.find_metric_mentions(header) if mention.metric != OTHER_QUANTITY]
    if len(mentions) == context.series_length > 1:
        mention = mentions[context.series_index]
        return header[mention.start : mention.end]
    is_last = context.series_index + 1 == context.series_length > 2
    return header if is_last else re.sub(r"(?i)difference|Δ", "", header)


def _select_metric(value: Value, labels: list[str], caption: str) -> tuple[str | None, bool, list[str]]:
    """Return the metric of `value`, whether that is tentative, and the other metrics that it could be.

    `labels` are the cell, the row label, the column heading and the subheading, which take precedence over `caption`.
    """
    cell_metrics, *metric_lists = [list(_list_metrics(text)) for text in labels]
    if labels[1] in METRICS:
        return labels[1], False, []
    label_metrics = [*cell_metrics, *(metric for metrics in metric_lists for metric in metrics)]
    is_difference = DIFFERENCE in metric_lists[0] + metric_lists[1]
    is_p_value = value.estimate is None and value.lower is None and value.p is not None
    number = value if re.search(r"\d", value.estimate or "") else Value(0, 0)

    def list_candidates(metrics: list[str]) -> list[str]:
        plausible_metrics = (
            metric
            for metric in dict.fromkeys(metrics)
            if metric != DIFFERENCE and (is_difference or metric_names.is_plausible(metric, number))
        )
        return sorted(
            plausible_metrics,
            key=lambda metric: (metric in OUTCOME_METRICS, is_p_value and not metric_names.is_test(metric)),
        )

    candidates, caption_candidates = list_candidates(label_metrics), list_candidates(list(_list_metrics(caption)))
    caption_candidates = [
        metric for metric in caption_candidates if metric != OTHER_QUANTITY and not metric_names.is_test(metric)
    ]
    # `Overall survival` can be the endpoint of a ratio that only the caption names.
    is_endpoint = candidates and candidates[0] in OUTCOME_METRICS and not _has_percent_form(value, labels)
    if not candidates or (is_endpoint and caption_candidates and caption_candidates[0] not in OUTCOME_METRICS):
        is_tentative = bool(candidates) or len(caption_candidates) > 1 or value.lower is None
        candidates = caption_candidates + candidates
    else:
        heading_candidates = list_candidates(metric_lists[1])
        is_tentative = not list_candidates(metric_lists[0]) and len(set(heading_candidates) - {*OUTCOME_METRICS}) > 1
    if not candidates or candidates[0] == OTHER_QUANTITY:
        return None, False, []
    metric = metric_names.get_difference_metric(candidates[0]) if is_difference else candidates[0]
    return (
        metric or candidates[0],
        is_tentative or metric is None,
        [other for other in candidates[1:] if other != OTHER_QUANTITY],
    )


def _has_percent_form(value: Value, labels: list[str]) -> bool:
    return value.is_percentage or any(map(_PERCENT_PATTERN.search, labels)) or parse_number(value.upper or "0") > 30


def _append_percent_signs(value: Value) -> None:
    for name in ("estimate", "lower", "upper"):
        if (text := getattr(value, name)) and text[-1].isdigit():
            setattr(value, name, f"{text}%")


def _get_span(row: Row, result: _CellResult) -> tuple[int, int]:
    start = sum(len(cell.text) + len(CELL_SEPARATOR) for cell in row.cells[: result.cell_index] if cell.text)
    return start, start + len(row.cells[result.cell_index].text)
