"""The schema of signature.yaml: a fully specified function from a specimen's measurements to score, risk and group."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from registry.core.base.errors import suggest_closest_match
from registry.core.specs import reference_scores
from registry.core.specs.base import FormatVersion, ListOf, Name, Spec, Text, resolve_referenced_file
from registry.core.specs.class_probabilities import ClassProbabilities
from registry.core.specs.duration import Duration
from registry.core.specs.groups import RISK_NAME, Groups
from registry.core.specs.loader import load_spec
from registry.core.specs.recipe import Recipe
from registry.core.specs.risk import Risk
from registry.core.specs.table_inlining import CompleteTable, OrPath, require_distinct
from registry.core.steps import AnyStep
from registry.core.steps.base import Step
from registry.core.steps.dependencies import find_numeric_inputs, list_external_inputs, validate_step_dependencies
from registry.core.steps.laboratory_call import Call
from registry.core.steps.normalization import NormalizationStep

MAX_STEPS = 10_000
Standardization = Literal["z-score", "median-center", "min-max", "robust-min-max"]


class Reference(Spec):
    """The distribution of one input in the development data."""

    mean: float
    """The mean of the input."""
    sd: Annotated[float, Field(ge=0)]
    """The standard deviation of the input."""


class InternalValidation(Spec):
    """The method and results of the authors' validation on the development data."""

    method: Literal["none", "resubstitution", "split", "cross-validation", "bootstrap"]
    """The internal validation method."""
    selection: Literal["inside", "outside", "none"] | None = None
    """Whether features were selected inside each fold, on all the data, or not at all."""
    claims: dict[Name, float] = {}
    """The reported performance, by metric name."""


class Parent(Spec):
    """The signature from which this one was derived by recalibration."""

    name: Name
    """The parent's name."""
    digest: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    """The SHA-256 of the parent's canonical form."""


class Development(Spec):
    """How the signature was developed. The audit reports omitted fields as not checkable."""

    cohort: Text | None = None
    """The file path or registry id of the development cohort."""
    cohorts: Annotated[tuple[Text, ...], Field(min_length=2, max_length=100)] | None = None
    """The file paths of several development cohorts, instead of `cohort`. A registry does not accept this key."""
    public: bool | None = None
    """True if the development data are publicly available. If `cohort` is set, its `public` takes precedence."""
    endpoint: Name | None = None
    """The endpoint of the development cohort on which the signature was trained."""
    sources: ListOf[Name] = ()
    """Dataset accession numbers and trial ids."""
    sites: ListOf[Name] = ()
    """The sites that recruited the development patients."""
    trained_on_arm: Literal["control", "treated"] | None = None
    """The treatment arm, if the signature was trained on only one arm of a trial."""
    internal_validation: InternalValidation | None = None
    """The validation on the development data."""
    recipe: Annotated[Recipe, OrPath] | None = None
    """The development pipeline, inline or as the path of a recipe.yaml, so that the evaluation can rerun it."""
    parent: Parent | None = None
    """The signature that was recalibrated to give this one."""

    @field_validator("recipe", mode="before")
    @classmethod
    def _inline_recipe(cls, recipe: Any, info: ValidationInfo) -> Any:
        return load_spec(Recipe, resolve_referenced_file(recipe, info)) if isinstance(recipe, str) else recipe

    @model_validator(mode="after")
    def _validate_cohort_keys(self) -> Self:
        if self.cohort and self.cohorts:
            raise ValueError("Specify either `cohort` or `cohorts`, not both.")
        return self

    @property
    def cohort_references(self) -> tuple[str, ...]:
        """Return the path or registry id of each development cohort."""
        return (self.cohort,) if self.cohort else self.cohorts or ()


class Signature(Spec):
    """A signature, with its referenced tables inlined."""

    name: Name
    """The signature's name in reports."""
    purpose: Literal["diagnostic", "prognostic", "predictive"]
    """The intended use."""
    benefit: Literal["high", "low"] | None = None
    """For a predictive signature, whether patients with high or low scores benefit from treatment."""
    population: Text
    """The target population."""
    assay: Text | None = None
    """The required assay platform and preprocessing."""
    specimen: Text | None = None
    """The required specimen type."""
    rationale: Text | None = None
    """The scientific rationale."""
    standardize: Standardization | None = None
    """Standardises each feature over the validation cohort before scoring. The audit flags this option."""
    steps: Annotated[ListOf[AnyStep], Field(min_length=1, max_length=MAX_STEPS)]
    """The calculation steps. The last step is the score; a higher score means that the event is more likely."""
    gene_aliases: Annotated[dict[Name, ListOf[Name]], OrPath] | None = None
    """The path of an HGNC table, or a mapping of input to its other names. They are used for a gene that the cohort
    lacks under the signature's name."""
    risk: Risk | None = None
    """The model that converts the score to a probability."""
    groups: Groups | None = None
    """The definition of patient groups. Not needed if the last step is categorical."""
    predicts: Literal["value"] | None = None
    """`value` if the score is on the scale of a continuous endpoint: the plan's first. Otherwise only its association
    with the measurement is reported."""
    class_probabilities: ClassProbabilities | None = None
    """For a multi-class endpoint, a conversion of steps to probabilities. The group is the likeliest class."""
    test_vectors: Annotated[tuple[reference_scores.Vector, ...], OrPath] = ()
    """The path of a table of inputs with the authors' `expected_score`, or a list of its rows."""
    reference: Annotated[dict[Name, Reference], OrPath] = {}
    """A table `feature, mean, sd` of the inputs in the development data. The audit compares cohorts with it."""
    development: Development | None = None
    """The development data and methods."""
    format: FormatVersion = 1
    """The format version of this file."""

    @field_validator("steps")
    @classmethod
    def _validate_steps(cls, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        validate_step_dependencies(steps)
        return steps

    @field_validator("gene_aliases", mode="before")
    @classmethod
    def _inline_alias_table(cls, aliases: Any, info: ValidationInfo) -> Any:
        if not isinstance(aliases, str):
            return aliases
        from registry.core.readers.gene_aliases import read_gene_aliases

        names = sorted(find_numeric_inputs(info.data.get("steps", ())))
        return read_gene_aliases(resolve_referenced_file(aliases, info), names)

    @field_validator("risk")
    @classmethod
    def _validate_risk_step(cls, risk: Risk | None, info: ValidationInfo) -> Risk | None:
        if risk and "steps" in info.data and (step := _get_step(risk.from_, info.data["steps"])).labels:
            raise ValueError(
                f"The risk requires a numeric step, but '{step.name}' is categorical. Set `from` to a numeric step."
            )
        return risk

    @field_validator("groups")
    @classmethod
    def _validate_group_step(cls, groups: Groups | None, info: ValidationInfo) -> Groups | None:
        if groups is None or not {"steps", "risk"} <= info.data.keys():
            return groups
        source = _get_group_step(groups, info.data["steps"], info.data["risk"])
        if source is None and not all(0 < cut <= 1 for cut in groups.cuts):
            raise ValueError(
                f"Cut points on the risk must be between 0 and 1, got {list(groups.cuts)}. Write 10% as 0.1."
            )
        if groups.boundaries and source and source.is_nominal:
            raise ValueError(f"The step '{source.name}' is nominal. Set its `reference` class instead of `cuts`.")
        if not groups.boundaries:
            if source is None or source.labels is None:
                raise ValueError("Groups require cut points (`cuts`) and `labels`, unless `by` is a categorical step.")
            groups.order_classes(source.labels)
        return groups

    @field_validator("test_vectors", mode="before")
    @classmethod
    def _inline_test_vectors(cls, rows: Any, info: ValidationInfo) -> Any:
        if "steps" not in info.data:
            return ()
        if isinstance(rows, str):
            return reference_scores.read_vector_table(resolve_referenced_file(rows, info), info.data["steps"])
        return (
            reference_scores.parse_inline_vectors(rows, info.data["steps"]) if isinstance(rows, list | tuple) else rows
        )

    @field_validator("reference", mode="before")
    @classmethod
    def _inline_reference_table(cls, reference: Any, info: ValidationInfo) -> Any:
        if not isinstance(reference, str):
            return reference
        table = CompleteTable(resolve_referenced_file(reference, info), ["feature", "mean", "sd"])
        require_distinct(features := table.read_names("feature"), "feature")
        rows = zip(features, table.read_numbers("mean"), table.read_numbers("sd"), strict=True)
        return {feature: {"mean": mean, "sd": sd} for feature, mean, sd in rows}

    @field_validator("reference", "gene_aliases")
    @classmethod
    def _validate_input_keys(cls, mapping: dict[str, Any] | None, info: ValidationInfo) -> dict[str, Any] | None:
        if (
            mapping
            and "steps" in info.data
            and (unknown_names := mapping.keys() - list_external_inputs(info.data["steps"]))
        ):
            raise ValueError(f"'{min(unknown_names)}' is not one of the signature's inputs. Remove or rename it.")
        return mapping

    @model_validator(mode="after")
    def _validate_benefit(self) -> Self:
        if (self.purpose == "predictive") != (self.benefit is not None):
            raise ValueError(
                "Set the direction of benefit (`benefit: high` or `low`) for predictive signatures only, "
                f"where it is required. Got purpose '{self.purpose}'."
            )
        return self

    @model_validator(mode="after")
    def _validate_predictions(self) -> Self:
        if self.predicts and self.steps[-1].labels:
            raise ValueError(f"`predicts: value` requires a numeric score, but '{self.steps[-1].name}' is categorical.")
        if self.class_probabilities and (self.groups or self.risk or self.predicts or self.steps[-1].labels):
            raise ValueError(
                "`class_probabilities` defines the groups. Remove `groups`, `risk`, `predicts` and any categorical "
                "last step."
            )
        if categorical_steps := [step.name for step in self.class_steps if step.labels]:
            raise ValueError(
                f"`class_probabilities` requires numeric steps, but '{categorical_steps[0]}' is categorical."
            )
        return self

    @property
    def class_steps(self) -> list[Step]:
        """Return the step of each class in `class_probabilities` but the reference, in the order of `group_labels`."""
        if not (model := self.class_probabilities):
            return []
        return [_get_step(model.from_[name], self.steps) for name in model.classes if name in model.from_]

    @property
    def inputs(self) -> tuple[str, ...]:
        """Return the names of the features and covariates that the steps read."""
        return list_external_inputs(self.steps)

    @property
    def normalization_steps(self) -> list[NormalizationStep]:
        """Return the steps that normalise the features. They precede all others."""
        return [step for step in self.steps if isinstance(step, NormalizationStep)]

    @property
    def is_declared(self) -> bool:
        """Return whether the score is a laboratory-reported result (a `call` step) instead of a computed value."""
        return isinstance(self.steps[-1], Call)

    @property
    def risk_step(self) -> Step | None:
        return _get_step(self.risk.from_, self.steps) if self.risk else None

    @property
    def risk_horizon(self) -> Duration | None:
        """Return the default horizon of the risk, which is also the horizon at which risk cut points apply."""
        return self.risk.at if self.risk else None

    @property
    def group_step(self) -> Step | None:
        """Return the step that defines the groups, or None if the risk defines them or there are no groups."""
        if self.groups:
            return _get_group_step(self.groups, self.steps, self.risk)
        return self.steps[-1] if self.steps[-1].labels else None

    @property
    def output_steps(self) -> list[Step]:
        """Return the steps from which the score, risk and group are computed."""
        return [step for step in (self.steps[-1], self.risk_step, self.group_step, *self.class_steps) if step]

    @property
    def group_labels(self) -> tuple[str, ...]:
        """Return the group labels, with the reference group first."""
        if self.class_probabilities:
            return self.class_probabilities.classes
        groups, step = self.groups or Groups(), self.group_step
        return groups.order_classes(step.labels) if step and step.labels and not groups.boundaries else groups.labels

    def has_risk_at(self, horizon: Duration | None) -> bool:
        """Return whether the signature predicts a risk at `horizon`. None denotes a binary endpoint."""
        return self.risk is not None and self.risk.is_defined_at(horizon)


def _get_step(name: str | None, steps: tuple[Step, ...]) -> Step:
    """Return the one of `steps` called `name`, or the last step if `name` is None."""
    steps_by_name = {step.name: step for step in steps}
    if name is not None and name not in steps_by_name:
        raise ValueError(
            f"There is no step '{name}'. {suggest_closest_match(name, steps_by_name) or 'Use the name of a step.'}"
        )
    return steps[-1] if name is None else steps_by_name[name]


def _get_group_step(groups: Groups, steps: tuple[Step, ...], risk: Risk | None) -> Step | None:
    """Return the one of `steps` that defines `groups`, or None if they are defined by the `risk` model."""
    if groups.by != RISK_NAME:
        return _get_step(groups.by, steps)
    if risk is None and all(step.name != RISK_NAME for step in steps):
        raise ValueError("`by` is `risk`, but there is no risk model. Add `risk`, or set `by` to a step.")
    return None if risk else _get_step(RISK_NAME, steps)
