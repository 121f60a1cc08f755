"""Reader for a linear model's coefficients, from a table or from glmnet's printed output."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.base.files import File
from registry.core.readers.header_detection import Grid, RowSource, find_grid, open_source
from registry.core.readers.name_matching import ExpectedNames, normalize_name, parse_excel_date
from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS, is_non_numeric_text, is_number
from registry.core.readers.ratio_detection import split_header
from registry.core.readers.rows import Row, pack_cells, read_preview_rows
from registry.core.readers.tables import ROW_NAMES_HEADER, Table
from registry.core.readers.weight_annotations import check_annotations, check_weight_type, find_reference_rows

FEATURE_HEADERS = ("feature", "term", "variable", "probe", "gene", "gene symbol", "symbol")
WEIGHT_HEADERS = ("weight", "weights", "coefficient", "coefficients", "coef", "beta", "β", "estimate", "s0", "s1")
PGS_WEIGHT_HEADER = "effect_weight"
CENTER_HEADERS, SCALE_HEADERS = ("center", "centre"), ("scale",)
_AMBIGUOUS_HEADER_PATTERN = re.compile(
    r"((train|training|feature|gene) )?(means?|medians?|sds?|std|(st|std|standard) ?dev(iation)?)( train(ing)?)?"
    r"|cent(er|re)s|scales"
)
_IDENTIFIER_PATTERN = re.compile(
    r"(.* )?(ids?|symbols?|accession|entrez\w*|ensembl|refseq|genbank|uniprot|hgnc|hugo|ncbi)( .*)?"
    r"|(gene|locus)(id|name|symbol)"
    r"|(protein|peptide|cpg|snp|rsid|variant|marker|biomarker|analyte|assay|metabolite|mirna|transcript|predictor|"
    r"covariate|parameter|gene|feature|variable|locus)s?( name| site)?"
)
"""Matches the header of a column that identifies features, after `split_header`."""
_COEFFICIENT_HEADER_PATTERN = re.compile(r"((cox|lasso|regression) )*(\W*(coef|coefficients?|beta|β)\b\W*){1,2}")
"""Matches coefficient headers used in publications, such as `Regression coefficient` and `Coefficient (β)`."""
_PROBE_HEADER_PATTERN = re.compile(r"(\w+ )?probe[ _.]?(set)?[ _.]?(id|name)?|(affy\w*|illumina|agilent)[ _.]id")
"""Matches probe headers such as `Probe set ID`, `Probeset` and `Affymetrix ID`."""
_GLMNET_HEADER = re.compile(r"s[01]|1|s=.*|lambda\.(min|1se)")
_UNNAMED_WEIGHT_PATTERN = re.compile(rf"{_GLMNET_HEADER.pattern}|x|v1|0|(?!.*exp).*\b(coef\w*|weight|beta)\b.*")
_INTERCEPT_NAMES = ("(intercept)", "intercept", "x.intercept.", "_cons", "const", "(constant)")
_WEIGHT_TYPE_COMMENT = re.compile(r"#\s*weight_type\s*=(.*)")
_GLMNET_TITLE = re.compile(r"(\d{1,9}) ?x ?(\d{1,9}) sparse Matrix of class")


@dataclass(frozen=True)
class Weights:
    weights: dict[str, float]
    """Excludes features with a weight of 0, which are not model inputs."""
    centers: dict[str, float]
    scales: dict[str, float]
    intercept: float | None


def read_weights(file: File) -> Weights:
    table = _read_weight_table(file)
    weight_column = _find_weight_column(table)
    feature_column = _find_feature_column(table, weight_column)
    if table.resolve_column_names([feature_column]) == table.resolve_column_names([weight_column]):
        hint = "Rename the column of feature names to 'feature'."
        raise InputError(Problem("missing-column", "The table has no column 'feature'.", hint, table.name))
    names = table.get_cells(feature_column)
    is_intercept = np.array([normalize_name(name) in _INTERCEPT_NAMES for name in names])
    is_sparse = is_intercept.any() or _GLMNET_HEADER.fullmatch(normalize_name(weight_column))
    # glmnet prints a zero as a dot, which in any other file means a missing value.
    is_zero = np.array([bool(is_sparse) and cell == "." for cell in table.get_cells(weight_column)])
    is_blank = np.array([cell in MISSING_VALUE_TOKENS for cell in table.get_cells(weight_column)])
    if is_blank.any():
        is_zero |= is_blank & find_reference_rows(table)
    problems = ProblemCollector()
    with problems.collect_errors():
        _check_names(table, feature_column, names)
    numeric_columns: dict[Sequence[str], FloatArray] = {}
    for headers, column in (
        (WEIGHT_HEADERS, weight_column),
        (CENTER_HEADERS, _find_column(table, CENTER_HEADERS)),
        (SCALE_HEADERS, _find_column(table, SCALE_HEADERS)),
    ):
        with problems.collect_errors():
            if column:
                numeric_columns[headers] = _read_required_numbers(
                    table, column, ~is_zero & (~is_intercept | (headers is WEIGHT_HEADERS))
                )
    problems.raise_if_any()
    feature_rows = np.flatnonzero(~is_intercept & (numeric_columns[WEIGHT_HEADERS] != 0))
    if not len(feature_rows):
        raise InputError(
            Problem("no-weights", "No feature has a non-zero weight.", "Add one row per feature.", table.name)
        )
    is_feature = np.isin(np.arange(len(table)), feature_rows)
    check_annotations(table, feature_column, weight_column, numeric_columns[WEIGHT_HEADERS], is_feature)
    weights, centers, scales = (
        {names[index]: float(numeric_columns[headers][index]) for index in feature_rows}
        if headers in numeric_columns
        else {}
        for headers in (WEIGHT_HEADERS, CENTER_HEADERS, SCALE_HEADERS)
    )
    return Weights(
        weights,
        centers,
        scales,
        float(numeric_columns[WEIGHT_HEADERS][is_intercept][0]) if is_intercept.any() else None,
    )


def read_reference_genes(file: File) -> tuple[str, ...]:
    """Return the features that `file` marks as reference genes, or () if it is not a table of weights or roles."""
    try:
        table = _read_weight_table(file)
    except InputError:
        return ()
    weight_column = _find_column(table, (*WEIGHT_HEADERS, PGS_WEIGHT_HEADER))
    is_reference = find_reference_rows(table)
    if weight_column and not is_reference.any():
        message = "The weights table marks no feature as a reference gene."
        raise InputError(Problem("missing-column", message, "List the reference genes in the step.", table.name))
    if len(table.columns) == 1 or not is_reference.any():
        return ()
    return tuple(compress(table.get_cells(_find_feature_column(table, weight_column or "")), is_reference))


def _read_weight_table(file: File) -> Table:
    expected = ExpectedNames((*FEATURE_HEADERS, *WEIGHT_HEADERS, PGS_WEIGHT_HEADER, *CENTER_HEADERS, *SCALE_HEADERS))
    with open_source(file, expected) as source:
        lines = (row.packed for row in read_preview_rows(source.rows()))
        check_weight_type(source.name, *(match[1] for line in lines if (match := _WEIGHT_TYPE_COMMENT.match(line))))
        return Table(_parse_glmnet_output(source) or _add_missing_header(find_grid(source, expected)))


def is_identifier_header(header: str) -> bool:
    """Return whether `header` denotes a column of names or ids of features, such as `Protein` or `EntrezGene.ID`."""
    return is_feature_header(normalize_name(header)) or _IDENTIFIER_PATTERN.fullmatch(split_header(header)) is not None


def is_feature_header(header: str) -> bool:
    """Return whether `header`, normalised with `normalize_name`, identifies a column of feature names."""
    return header in FEATURE_HEADERS or _PROBE_HEADER_PATTERN.fullmatch(header) is not None


def _parse_glmnet_output(source: RowSource) -> Grid | None:
    """Parse `source` as the printed output of `coef(fit)`, with or without knitr's `##` line prefix.

    Return None if it has no sparse matrix title.
    """
    title = next((row for row in read_preview_rows(source.rows()) if _GLMNET_TITLE.search(" ".join(row.cells))), None)
    if title is None or not (shape := _GLMNET_TITLE.search(" ".join(title.cells))):
        return None
    output_rows = [
        Row(row.line, " ".join(row.cells).removeprefix("##")) for row in source.rows() if row.line > title.line
    ]
    # Keep only two-token lines: the header has at most one token, and an R prompt may follow the output.
    pairs = [(row.line, pair) for row in output_rows if len(pair := row.packed.rsplit(None, 1)) == 2]
    if shape[2] != "1" or len(pairs) != int(shape[1]) or not pairs:
        message = f"glmnet printed {shape[1]} by {shape[2]} coefficients, but a single, untruncated column is required."
        hint = "Save the coefficients with write.csv(as.matrix(coef(fit, s = 'lambda.min')), 'weights.csv')."
        raise InputError(Problem("incomplete-weights", message, hint, source.name, title.line))
    rows = [Row(line, pack_cells(pair)) for line, pair in pairs]
    return Grid(RowSource(source.name, rows.__iter__), Row(title.line, "feature\ns0"), 0, rows)


def _add_missing_header(grid: Grid) -> Grid:
    """Return `grid` with the header `feature, weight` if it is a headerless table of names and numbers."""
    first_cells = grid.header.cells
    if (
        len(first_cells) == 2
        and first_cells[0]
        and is_number(first_cells[1])
        and not is_feature_header(normalize_name(first_cells[0]))
    ):
        return replace(grid, header=Row(grid.header.line, "feature\nweight"), body_offset=grid.body_offset - 1)
    return grid


def _find_column(table: Table, names: Sequence[str]) -> str | None:
    """Return the canonical name `names[0]` if `table` has that column, or else the synonym in `names` that it has.

    Return None if it has none of `names`. Raise InputError if it has several synonyms but not the canonical name.
    """
    present_names = [name for name in dict.fromkeys(names) if table.has_column(name)]
    if len(present_names) > 1 and present_names[0] != names[0]:
        message = f"Both '{present_names[0]}' and '{present_names[1]}' could be the {names[0]} column."
        raise InputError(
            Problem("ambiguous-column", message, f"Rename the correct column to '{names[0]}'.", table.name)
        )
    return present_names[0] if present_names else None


def _find_feature_column(table: Table, weight_column: str) -> str:
    """Return the column of feature names in `table`, whose weights are in `weight_column`.

    Without a standard header, it is the column with the most distinct values, among the columns of ids and the text
    columns before the weights. A column of labels, such as the tissue, has fewer. If there is no such column, it is
    the first column, or the second if the first contains only row numbers.
    """
    if column := _find_column(
        table, [*FEATURE_HEADERS, *filter(is_feature_header, map(normalize_name, table.columns))]
    ):
        return column
    weight_columns = table.resolve_column_names([weight_column])
    ranks, is_before_weights = {}, True
    for name in table.columns:
        is_before_weights = is_before_weights and name not in weight_columns
        if is_before_weights or is_identifier_header(name):
            cells = table.get_cells(name)
            is_text = any(map(is_non_numeric_text, cells))
            if is_text or (is_identifier_header(name) and not _are_row_numbers(cells)):
                is_name_column = is_identifier_header(name) or name == ROW_NAMES_HEADER
                ranks[name] = (len(set(cells) - {""}), is_text, is_before_weights, is_name_column)
    if ranks:
        return max(ranks, key=ranks.__getitem__)
    first_column = table.columns[0]
    return (
        table.columns[1] if len(table.columns) > 2 and _are_row_numbers(table.get_cells(first_column)) else first_column
    )


def _are_row_numbers(cells: list[str]) -> bool:
    return any(cells == [str(start + row) for row in range(len(cells))] for start in (0, 1))


def _find_weight_column(table: Table) -> str:
    if ambiguous_columns := [name for name in table.columns if _AMBIGUOUS_HEADER_PATTERN.fullmatch(split_header(name))]:
        message = f"The column '{ambiguous_columns[0]}' is ambiguous: it may or may not be a model parameter."
        hint = "Rename it to 'center' or 'scale' if it is used to standardise the features; otherwise remove it."
        raise InputError(Problem("ambiguous-column", message, hint, table.name))
    coefficient_headers = (
        name for name in map(normalize_name, table.columns) if _COEFFICIENT_HEADER_PATTERN.fullmatch(name)
    )
    if column := _find_column(table, (*WEIGHT_HEADERS, PGS_WEIGHT_HEADER, *coefficient_headers)):
        return column
    candidates = [
        name for name in table.columns if name != ROW_NAMES_HEADER and not is_feature_header(normalize_name(name))
    ]
    if len(table.columns) == 2 and candidates and _UNNAMED_WEIGHT_PATTERN.fullmatch(normalize_name(candidates[-1])):
        return candidates[-1]
    hint = "Rename the coefficient column to 'weight'. For hazard or odds ratios, take their natural logarithms."
    detail = f"Available columns: {', '.join(map(repr, table.columns[:15]))}."
    raise InputError(Problem("missing-column", "The table has no column 'weight'.", hint, table.name, detail=detail))


def _check_names(table: Table, column: str, names: Sequence[str]) -> None:
    keys = [_INTERCEPT_NAMES[0] if normalize_name(name) in _INTERCEPT_NAMES else name for name in names]
    counts = Counter(keys)
    if rows := [index for index, name in enumerate(names) if not name]:
        raise table.make_error(
            "missing-feature", "A weight has no feature name.", "Add the name, or remove the row.", column, rows
        )
    if rows := [index for index, name in enumerate(names) if parse_excel_date(name)]:
        message = "Excel appears to have converted a gene symbol to a date, as it does with MARCH1 and SEPT2."
        raise table.make_error(
            "date-for-gene", message, "Restore the symbol in a cell formatted as text.", column, rows
        )
    if rows := [index for index, key in enumerate(keys) if counts[key] > 1]:
        raise table.make_error(
            "repeated-feature", "A feature has more than one weight.", "Remove the duplicate rows.", column, rows
        )


def _read_required_numbers(table: Table, column: str, is_required: BoolArray) -> FloatArray:
    """Return `column` of `table` as floats, with 0 for missing values.

    Raise InputError if a value is missing in a row where the mask `is_required` is true.
    """
    parsed_numbers = table.read_numbers(column)
    if len(rows := np.flatnonzero(np.isnan(parsed_numbers) & is_required)):
        raise table.make_error(
            "missing-weight", "A required value is missing.", "Add the value, or remove the row.", column, rows
        )
    return np.nan_to_num(parsed_numbers)
