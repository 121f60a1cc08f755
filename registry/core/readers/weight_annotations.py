"""The columns of a weights table that change what its weights mean."""

import re

import numpy as np

from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.base.errors import InputError, Problem
from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS
from registry.core.readers.ratio_detection import RATIO_PATTERN, find_ratio_evidence, split_header
from registry.core.readers.tables import Table

_TERM_MODIFIER = re.compile(
    r"(is )?(dominant|recessive|haplotype|diplotype|interaction)|dosage [012] weight|inclusion criteria"
    r"|transform(ation)?|(genetic|inheritance) (model|mode)|(factor )?level|knots?|threshold|cut ?(off|point)"
    r"|power|exponent|offset"
)
"""Matches the columns that make a row's term something other than weight × value. The first are the PGS Catalog's."""
_NEUTRAL_CELLS = frozenset({"false", "f", "no", "n", "none", "-", "identity", "linear", "additive", "continuous"})
_MODEL_HEADER = re.compile(r"(model|signature|clock|outcome|response|pgs)( (name|id))?|y level")
_SIGN_HEADER = re.compile(r"sign|(effect )?direction")
_REFERENCE_CELL = re.compile(r"(ref|reference|house ?keep(ing|er)|hk|control|normali[sz](ation|er))( genes?)?")
_REFERENCE_HEADER = re.compile(rf"(is )?({_REFERENCE_CELL.pattern})")
_RATIO_HINT = "Use their natural logarithms. In R, call `coef(fit)`, or `tidy(fit)` without `exponentiate`."


def find_reference_rows(table: Table) -> BoolArray:
    """Return a mask of the rows of `table` that one of its columns marks as reference (housekeeping) genes."""
    is_reference = np.zeros(len(table), dtype=bool)
    for name in table.resolve_column_names(table.columns):
        codes, cells = table.factorize_column(name)
        pattern = re.compile("true|yes|t|y|1") if _REFERENCE_HEADER.fullmatch(split_header(name)) else _REFERENCE_CELL
        is_reference |= np.array([len(cell) < 30 and bool(pattern.fullmatch(split_header(cell))) for cell in cells])[
            codes
        ]
    return is_reference


def check_annotations(
    table: Table, feature_column: str, weight_column: str, weights: FloatArray, rows: BoolArray
) -> None:
    """Raise InputError if a column of `table` shows that it is not a weighted sum with the given `weights`.

    `weights` are the values of `weight_column`, and `rows` is a mask of the rows that are weighted features. Their
    names are in `feature_column`.
    """
    for name in sorted(set(table.columns) - table.resolve_column_names([feature_column])):
        header = split_header(name)
        if _TERM_MODIFIER.fullmatch(header):
            neutral_cells = _NEUTRAL_CELLS | {"1" if header in ("power", "exponent") else "0"}
            is_set = [
                cell not in MISSING_VALUE_TOKENS and cell.casefold() not in neutral_cells
                for cell in table.get_cells(name)
            ]
            if len(modified_rows := np.flatnonzero(rows & is_set)):
                message = f"The column '{name}' changes the meaning of a weight, which a weights table cannot express."
                hint = "Write those terms in a `formula` step, such as 0.2 * (rs123 >= 1), or remove the column."
                raise table.make_error("unsupported-column", message, hint, name, modified_rows)
        elif _MODEL_HEADER.fullmatch(header) and _count_distinct_cells(table, name, rows) > 1:
            message = f"The column '{name}' has several values, so the table may contain several models."
            hint = "Keep only one model's rows. If all the rows are one model, remove the column."
            raise InputError(Problem("several-models", message, hint, table.name))
        elif _SIGN_HEADER.fullmatch(header) and (weights >= 0).all() and _count_distinct_cells(table, name, rows) > 1:
            message = f"No weight is negative, but the column '{name}' gives the features different directions."
            raise InputError(Problem("unsupported-column", message, "Give each weight its sign.", table.name))
        elif header == "weight type":
            check_weight_type(table.name, *set(table.get_cells(name)))
    if evidence_column := find_ratio_evidence(table, weight_column, weights):
        message = (
            f"The weights are exponentiated, as hazard or odds ratios are: the column '{evidence_column}' shows it."
        )
        raise InputError(Problem("ratio-as-weight", message, _RATIO_HINT, table.name))


def check_weight_type(file_name: str, *weight_types: str) -> None:
    """Raise InputError if one of `weight_types`, which the PGS Catalog file `file_name` declares, is a ratio."""
    if any(RATIO_PATTERN.fullmatch(split_header(text).replace("or hr", "or")) for text in weight_types):
        message = "The file's `weight_type` says that the weights are odds or hazard ratios."
        hint = "Use their natural logarithms. If they already are logarithms, set `weight_type` to `beta`."
        raise InputError(Problem("ratio-as-weight", message, hint, file_name))


def _count_distinct_cells(table: Table, column: str, rows: BoolArray) -> int:
    return len(set(np.array(table.get_cells(column))[rows]) - MISSING_VALUE_TOKENS)
