"""The request schema of a journal check: a study id and a manuscript's claims about it."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from audits.core.claims.rounded_numbers import PrintedNumber
from registry.core.base.ids import find_id
from registry.core.specs.base import ListOf, Name, Spec
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter

MAX_CLAIMS = 500
NUMERIC_FIELDS = ("estimate", "lower", "upper", "p")

Count = Annotated[int, Field(ge=0, lt=2**53)]


def extract_study_id(text: str) -> str:
    """Return the study id in `text`, or `text` itself, which is later reported as not registered."""
    return find_id(text, "PS") or text


StudyId = Annotated[Name, AfterValidator(extract_study_id)]


class Claim(Spec):
    """One result as the manuscript prints it."""

    metric: Name
    where: EstimateFilter = NO_FILTER
    estimate: PrintedNumber | None = None
    lower: PrintedNumber | None = None
    upper: PrintedNumber | None = None
    p: PrintedNumber | None = None
    n: Count | None = None
    """The number of patients that the manuscript reports."""
    events: Count | None = None
    role: Literal["primary", "secondary", "exploratory"] | None = None
    """The role that the manuscript gives the result."""
    verdict: Literal["met", "not-met", "not-estimable"] | None = None
    """The hypothesis's verdict according to the manuscript."""

    @field_validator("where")
    @classmethod
    def _validate_labels(cls, where: EstimateFilter) -> EstimateFilter:
        for label in (where.site, where.subgroup):
            if label and (len(label) > 1000 or re.search("[\ud800-\udfff]", label)):
                raise ValueError("`site` and `subgroup` must be Unicode text of at most 1,000 characters.")
        return where

    @model_validator(mode="after")
    def _require_number(self) -> Self:
        if not any(getattr(self, name) for name in NUMERIC_FIELDS):
            raise ValueError("The claim has no numeric value. Set `estimate`, `lower`, `upper` or `p`.")
        return self

    def get_stated_numbers(self) -> dict[str, PrintedNumber]:
        """Return the stated numbers by field. In `68% (65 to 71)` the limits are percentages too."""
        stated_numbers: dict[str, PrintedNumber] = {
            name: printed_number for name in NUMERIC_FIELDS if (printed_number := getattr(self, name))
        }
        if self.estimate and self.estimate.percent and self.estimate.value is not None:
            limits = {name: stated_numbers[name] for name in ("lower", "upper") if name in stated_numbers}
            unitless_limits = {
                name: limit for name, limit in limits.items() if not limit.percent and limit.value is not None
            }
            if any(limit.value and abs(limit.value) > 1 for limit in unitless_limits.values()):
                stated_numbers |= {name: PrintedNumber(f"{limit}%") for name, limit in unitless_limits.items()}
        return stated_numbers


class Manuscript(Spec):
    """A manuscript's claims and declarations about one study."""

    study: StudyId
    """The study's id."""
    claims: Annotated[list[Claim], Field(max_length=MAX_CLAIMS)]
    cites: Annotated[ListOf[StudyId], Field(max_length=1000)] = ()
    """The ids of the other registered studies that it cites."""
    prespecified: bool = True
    """False if the manuscript says that the analysis was post hoc."""
    acknowledges: Annotated[ListOf[Name], Field(max_length=100)] = ()
    """The audit rules whose findings the manuscript reports."""
    prior_outcome_access: bool | None = None
    """Whether the manuscript says that its authors had seen the outcomes. Omit if it does not say."""
    link: Annotated[Name | None, Field(exclude=True, repr=False)] = None
    """The authors' review link, or its token, for a study under embargo. It is left out of the receipt."""
