"""The conversion of a signature's steps to one probability for each class."""

from typing import Literal, Self

from pydantic import Field, model_validator

from registry.core.base.label_normalization import normalize_label
from registry.core.specs.base import Name, Spec
from registry.core.specs.labels import MAX_CLASSES
from registry.core.specs.table_inlining import require_distinct


class ClassProbabilities(Spec):
    """The model that gives the probability of each class of a multi-class endpoint."""

    kind: Literal["softmax", "probability"]
    """`softmax`: each step is its class's log odds against `reference`. `probability`: each step is a probability."""
    reference: Name | None = None
    """A class with no step. For `softmax` its log odds are 0; for `probability` it has the remaining probability."""
    from_: dict[Name, Name] = Field(alias="from")
    """The name of the step of each other class, by class."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Return the reference class, and then the others in sorted order: the canonical form sorts mapping keys."""
        return (*([self.reference] if self.reference else []), *sorted(self.from_, key=normalize_label))

    @model_validator(mode="after")
    def _validate_classes(self) -> Self:
        require_distinct(map(normalize_label, self.classes), "class")
        if not 2 <= len(self.classes) <= MAX_CLASSES:
            raise ValueError(f"`reference` and `from` must name 2 to {MAX_CLASSES} classes, got {len(self.classes)}.")
        return self
