"""The `pairs` step (top-scoring pairs), and pair functions shared with the `dirac` step."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from registry.core.base import rowwise
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.formula.namespace import BLOCK_CELLS
from registry.core.specs.base import Name, Spec, resolve_referenced_file
from registry.core.specs.table_inlining import CompleteTable, OrPath, require_distinct
from registry.core.steps.base import Combiner, CombiningStep


class Pair(Spec):
    """An ordered pair of features, compared as first > second."""

    first: Name
    second: Name

    @model_validator(mode="before")
    @classmethod
    def _parse_list(cls, pair: Any) -> Any:
        if isinstance(pair, list | tuple) and len(pair) == len(cls.model_fields):
            return dict(zip(cls.model_fields, pair, strict=True))
        return pair

    @model_validator(mode="after")
    def _reject_identical_features(self) -> Self:
        if self.first == self.second:
            raise ValueError(f"'{self.first}' is paired with itself. A pair requires two different features.")
        return self


def require_distinct_pairs(pairs: tuple[Pair, ...]) -> tuple[Pair, ...]:
    require_distinct((f"{pair.first}, {pair.second}" for pair in pairs), "pair")
    return pairs


def list_pair_features(pairs: Sequence[Pair]) -> list[str]:
    return sorted({name for pair in pairs for name in (pair.first, pair.second)})


def get_pair_indices(pairs: Sequence[Pair], features: Sequence[str]) -> IntArray:
    """Return an array with one row for each of `pairs`, containing the indices of its two features in `features`."""
    index_by_name = {name: index for index, name in enumerate(features)}
    return np.array([(index_by_name[pair.first], index_by_name[pair.second]) for pair in pairs])


def average_over_pairs(
    rows: FloatArray, pairs: IntArray, value_if_greater: FloatArray | float = 1, value_otherwise: FloatArray | float = 0
) -> FloatArray:
    """Return, for each of `rows`, the mean of one value per feature pair.

    `pairs` holds two column indices per pair. The value is `value_if_greater` if the first feature exceeds the second,
    and otherwise `value_otherwise`. Pairs with a missing feature are skipped.
    """
    means = []
    # Process the rows in blocks to limit memory, because there can be far more pairs than features.
    for block in np.array_split(rows, 1 + len(rows) * len(pairs) // BLOCK_CELLS):
        difference = block.take(pairs[:, 0], axis=1) - block.take(pairs[:, 1], axis=1)
        means.append(
            rowwise.average_rows(
                np.where(np.isnan(difference), np.nan, np.where(difference > 0, value_if_greater, value_otherwise))
            )
        )
    return np.concatenate(means)


class Pairs(CombiningStep):
    """The fraction of pairs in which the first feature is greater than the second (top-scoring pairs)."""

    kind: Literal["pairs"] = "pairs"
    pairs: Annotated[tuple[Pair, ...], Field(min_length=1), AfterValidator(require_distinct_pairs), OrPath]
    """A table `first, second`, or a list of pairs."""

    @field_validator("pairs", mode="before")
    @classmethod
    def _inline_pair_table(cls, pairs: Any, info: ValidationInfo) -> Any:
        if not isinstance(pairs, str):
            return pairs
        table = CompleteTable(resolve_referenced_file(pairs, info), ["first", "second"])
        return list(zip(table.read_names("first"), table.read_names("second"), strict=True))

    @cached_property
    def input_names(self) -> Sequence[str]:
        return list_pair_features(self.pairs)

    def build_combiner(self) -> Combiner:
        return partial(average_over_pairs, pairs=get_pair_indices(self.pairs, self.input_names))
