"""The schema of recipe.yaml, which specifies the model development pipeline so that it can be rerun in every fold."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from registry.core.specs.base import ListOf, Name, Probability, Spec, resolve_referenced_file
from registry.core.specs.duration import Duration
from registry.core.specs.table_inlining import OrPath

MAX_TUNING_VALUES = 100
MAX_EDGES = 1_000_000


def _sort_unique(elements: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(sorted(set(elements)))


_TUNING_GRID_CONSTRAINTS = (Field(min_length=1, max_length=MAX_TUNING_VALUES), AfterValidator(_sort_unique))
Size = Annotated[int, Field(ge=1, le=1_000_000)]
Sizes = Annotated[ListOf[Size], *_TUNING_GRID_CONSTRAINTS]
Penalty = Annotated[float, Field(ge=1e-6, le=1e6)]
Penalties = Annotated[ListOf[Penalty], *_TUNING_GRID_CONSTRAINTS]
TreeCount = Annotated[int, Field(ge=1, le=5000)]
TreeDepth = Annotated[int, Field(ge=1, le=100)]
FeatureFraction = Annotated[float, Field(gt=0, le=1)]
StandardizationMethod = Literal["z-score", "median-center"]
TestKind = Literal["t", "logistic", "cox", "anova"]


class Candidates(Spec):
    """The candidate features. If neither `genes` nor `gmt` is set, all features of the matrix are candidates."""

    genes: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    """A prespecified list of feature names, or the path of a file with one name per line."""
    gmt: Annotated[dict[Name, tuple[Name, ...]], Field(min_length=1)] | None = None
    """Pathways: the path of a GMT file, or a mapping from pathway name to genes."""
    method: Literal["mean", "rank", "ssgsea"] = "mean"
    """The single-sample pathway scoring method. The `dirac` learner uses the pathway's genes directly instead."""
    data_types: Annotated[ListOf[Name], Field(min_length=1)] | None = None
    """The data types to use, if the cohort's `features` is a mapping. Defaults to all of them."""

    @field_validator("genes", "gmt", mode="before")
    @classmethod
    def _inline_gene_file(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str):
            return value
        from registry.core.readers.gene_sets import read_genes, read_gmt

        file = resolve_referenced_file(value, info)
        return read_genes(file) if info.field_name == "genes" else read_gmt(file)

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if self.genes and self.gmt:
            raise ValueError("Specify either `genes` or `gmt`, not both.")
        if self.method != "mean" and not self.gmt:
            raise ValueError("`method` applies only to pathways. Set `gmt` to a pathway file.")
        return self


class Univariate(Spec):
    """Univariate screening: tests each candidate separately and selects the most strongly associated."""

    kind: Literal["univariate"]
    test: TestKind | None = None
    """Student's t test, a logistic or Cox score test, or the F test of an analysis of variance. Defaults to `cox`
    for a time-to-event endpoint, to `anova` for a multi-class one, and otherwise to `t`."""
    endpoint: Name | None = None
    """The endpoint to test against. Defaults to the predicted endpoint."""
    p: Probability | None = None
    """Selects only candidates whose two-sided p-value is below this threshold."""
    top: Sizes | None = None
    """The maximum number of candidates to select. A list of values is tuned within each fold."""
    per: Literal["data_type"] | None = None
    """With `data_type`, `top` applies to each data type separately, so that every type is represented."""

    @model_validator(mode="after")
    def _require_p_or_top(self) -> Self:
        if self.p is None and self.top is None:
            raise ValueError("Univariate selection requires `top`, `p` or both.")
        return self


class Criterion(Spec):
    """One univariate test in an `intersection` selection step."""

    kind: TestKind
    """Student's t test, or a logistic or Cox score test."""
    endpoint: Name | None = None
    """The endpoint to test against. Defaults to the predicted endpoint."""
    p: Probability | None = None
    """A candidate passes only if its two-sided p-value is below this threshold."""
    top: Size | None = None
    """A candidate passes only if its rank by strength of association is at most this number."""

    @model_validator(mode="after")
    def _require_p_or_top(self) -> Self:
        if self.p is None and self.top is None:
            raise ValueError("Each test of an intersection requires `p`, `top` or both.")
        return self


class Intersection(Spec):
    """Selects the candidates that pass all of several univariate tests."""

    kind: Literal["intersection"]
    tests: Annotated[ListOf[Criterion], Field(min_length=1, max_length=10)]
    """The tests, each of which may use a different endpoint."""
    top: Sizes | None = None
    """The maximum number to select, ranked by each one's weakest test. A list of values is tuned within each fold."""


class Elimination(Spec):
    """Recursive feature elimination: fit a ridge model, drop the smallest weights, and repeat."""

    kind: Literal["rfe"]
    top: Sizes
    """The number of candidates at which elimination stops. A list of values is tuned within each fold."""
    drop: Probability = 0.5
    """The fraction of the remaining candidates to drop in each iteration. At least one is always dropped."""
    penalty: Penalty = 0.1
    """The penalty of the ridge model."""


class SubnetworkSearch(Spec):
    """Grows connected gene sets in an interaction network. Their activities become the learner's inputs."""

    kind: Literal["subnetwork"]
    network: Annotated[tuple[tuple[Name, Name], ...], Field(min_length=1, max_length=MAX_EDGES), OrPath]
    """The undirected interactions: the path of an edge list, or a list of gene pairs."""
    top: Sizes
    """The maximum number of subnetworks to select. A list of values is tuned within each fold."""
    seeds: Size = 200
    """The number of genes from which a subnetwork is grown: those most strongly associated with the endpoint."""
    max_size: Annotated[int, Field(ge=2, le=200)] = 20
    """The maximum number of genes in a subnetwork."""
    max_depth: Annotated[int, Field(ge=1, le=200)] = 2
    """The maximum number of edges, within the subnetwork, between a gene and the seed."""
    min_improvement: Annotated[float, Field(ge=0, le=1)] = 0.05
    """A gene is added only if it increases the subnetwork's score by more than this fraction."""
    max_overlap: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """A subnetwork is skipped if more than this fraction of its genes are in subnetworks with higher scores."""

    @field_validator("network", mode="before")
    @classmethod
    def _inline_edge_list(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str):
            return value
        from registry.core.readers.networks import read_edges

        return read_edges(resolve_referenced_file(value, info))

    @field_validator("network")
    @classmethod
    def _normalize_edges(cls, edges: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
        if unique_edges := _sort_unique(tuple((min(edge), max(edge)) for edge in edges if edge[0] != edge[1])):
            return unique_edges
        raise ValueError("The network has no interaction between two different genes.")


Selection = Annotated[Univariate | Intersection | Elimination | SubnetworkSearch, Field(discriminator="kind")]


class Tunable(Spec):
    """Base class of learners, each of which has at most one tuned hyperparameter."""

    kind: str

    @property
    def tuning_values(self) -> tuple[Any, ...]:
        """Return the hyperparameter values to compare, from the simplest model to the most complex."""
        return (None,)


class Penalised(Tunable):
    penalty: Penalties = (0.1,)
    """glmnet's lambda, on standardised features. A list is tuned within each fold."""

    @property
    def tuning_values(self) -> tuple[float, ...]:
        return self.penalty[::-1]


class Ridge(Penalised):
    """Regression with a penalty on the squared weights."""

    kind: Literal["ridge"]


class Lasso(Penalised):
    """Regression with a penalty on the absolute weights, which sets most of them to zero."""

    kind: Literal["lasso"]
    penalty: Penalties = (0.05,)
    """glmnet's lambda, on standardised features. A list is tuned within each fold."""


class ElasticNet(Penalised):
    """Regression with both penalties."""

    kind: Literal["elastic_net"]
    l1_ratio: Probability = 0.5
    """The fraction of the penalty that is L1 (lasso): glmnet's alpha."""


class ThresholdGradient(Tunable):
    """Threshold gradient descent, which updates only the weights whose gradient is close to the largest."""

    kind: Literal["tgd"]
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.9
    """A weight is updated if its gradient is at least this fraction of the largest. 0 resembles ridge, 1 the lasso."""
    steps: Annotated[ListOf[Annotated[int, Field(ge=1, le=10_000)]], *_TUNING_GRID_CONSTRAINTS] = (50,)
    """The number of iterations. A list of values is tuned within each fold."""
    rate: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The step size, as a multiple of the gradient of the mean log likelihood."""

    @property
    def tuning_values(self) -> tuple[int, ...]:
        return self.steps


class CompoundCovariate(Tunable):
    """The sum of the features, each weighted by its own t or Cox score statistic."""

    kind: Literal["compound_covariate"]


class Centroid(Tunable):
    """Correlation with the centroid of patients with the event, minus correlation with that of patients without."""

    kind: Literal["centroid"]
    method: Literal["pearson", "spearman", "cosine"] = "pearson"
    """The correlation measure."""


class Pairs(Tunable):
    """Top-scoring pairs: disjoint pairs of features whose order differs most between the outcomes."""

    kind: Literal["pairs"]
    pairs: Sizes = (5,)
    """The number of pairs in the classifier. A list of values is tuned within each fold."""
    among: Annotated[int, Field(ge=2, le=2000)] = 100
    """The number of candidates from which pairs are formed: those with the highest and lowest t statistics."""

    @property
    def tuning_values(self) -> tuple[int, ...]:
        return self.pairs


class Dirac(Tunable):
    """Differential rank conservation: compares the gene ranks of a pathway with each outcome's rank template."""

    kind: Literal["dirac"]
    pathways: Sizes = (1,)
    """The number of top-ranked pathways to use. A list of values is tuned within each fold."""

    @property
    def tuning_values(self) -> tuple[int, ...]:
        return self.pathways


class RandomForest(Tunable):
    """scikit-learn's random forest classifier."""

    kind: Literal["random_forest"]
    trees: TreeCount = 200
    """The number of trees."""
    min_leaf_size: Sizes = (5,)
    """The minimum number of patients in a leaf. A list of values is tuned within each fold."""
    max_depth: TreeDepth = 8
    """The maximum depth of a tree."""
    max_features: FeatureFraction | None = None
    """The fraction of the inputs that each split considers. Defaults to the square root of their number."""

    @property
    def tuning_values(self) -> tuple[int, ...]:
        return self.min_leaf_size[::-1]


class GradientBoosting(Tunable):
    """scikit-learn's gradient boosting classifier, with the logistic loss."""

    kind: Literal["gradient_boosting"]
    trees: Annotated[ListOf[TreeCount], *_TUNING_GRID_CONSTRAINTS] = (100,)
    """The number of trees. A list of values is tuned within each fold."""
    rate: Annotated[float, Field(gt=0, le=1)] = 0.05
    """The learning rate, by which each tree's contribution is multiplied."""
    min_leaf_size: Size = 5
    """The minimum number of patients in a leaf."""
    max_depth: TreeDepth = 2
    """The maximum depth of a tree."""
    max_features: FeatureFraction | None = None
    """The fraction of the inputs that each split considers. Defaults to all of them."""

    @property
    def tuning_values(self) -> tuple[int, ...]:
        return self.trees


class LinearSvm(Tunable):
    """scikit-learn's linear support vector machine, with the hinge loss and classes of equal weight."""

    kind: Literal["linear_svm"]
    cost: Annotated[ListOf[Annotated[float, Field(ge=1e-6, le=1000)]], *_TUNING_GRID_CONSTRAINTS] = (0.1,)
    """The cost C of a margin violation, on standardised inputs. A list of values is tuned within each fold."""

    @property
    def tuning_values(self) -> tuple[float, ...]:
        return self.cost


Learner = Annotated[
    Ridge
    | Lasso
    | ElasticNet
    | ThresholdGradient
    | CompoundCovariate
    | Centroid
    | Pairs
    | Dirac
    | RandomForest
    | GradientBoosting
    | LinearSvm,
    Field(discriminator="kind"),
]
ALL_KINDS = frozenset(
    get_args(spec_class.model_fields["kind"].annotation)[0]
    for union in (Learner, Selection)
    for spec_class in get_args(get_args(union)[0])
)
"""The `kind` of every learner and selection step."""


class Validation(Spec):
    """The resampling scheme for internal validation."""

    folds: Annotated[int, Field(ge=2, le=100)] = 5
    """The number of folds, for both the outer cross-validation and the nested tuning."""
    holdout: Probability | None = None
    """For split-sample validation instead of folds, the fraction of patients held out in each repeat."""
    repeats: Annotated[int, Field(ge=1, le=100)] = 10
    """The number of repeats, each with a new random partition of the patients."""
    permutations: Annotated[int, Field(ge=0, le=10_000)] = 100
    """The number of reruns of the entire validation on permuted outcomes, for the permutation p-value."""
    by: Literal["patient", "site", "batch", "cohort"] = "patient"
    """The resampling unit, which is held out entirely. With several cohorts, `prespec develop` defaults to `cohort`."""
    seed: Annotated[int, Field(ge=0, lt=2**53)] = 1
    """The seed for all random number generation."""


class Recipe(Spec):
    """The pipeline that develops a signature from cohorts, with referenced gene lists and networks inlined."""

    standardize: StandardizationMethod | None = None
    """Standardises each feature within each cohort. The signature then does so too, which the audit flags."""
    candidates: Candidates = Candidates()
    """The candidate features or pathways."""
    covariates: ListOf[Name] = ()
    """Covariates of the cohort that are always in the model."""
    select: Annotated[ListOf[Selection], Field(max_length=10)] = ()
    """Feature selection steps, applied in order."""
    learner: Learner
    """The algorithm that fits a score to the selected features."""
    horizon: Duration | None = None
    """For a time-to-event endpoint, the time at which it is dichotomised for methods that need two classes. Defaults to
    the 75th percentile of the training patients' event times."""
    validation: Validation = Validation()
    """The resampling scheme for internal validation."""

    @field_validator("covariates")
    @classmethod
    def _deduplicate_covariates(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names))

    @field_validator("select")
    @classmethod
    def _reject_multiple_size_lists(cls, steps: tuple[Selection, ...]) -> tuple[Selection, ...]:
        if sum(len(step.top or ()) > 1 for step in steps) > 1:
            raise ValueError("Only one selection step may have a list under `top`. Use one number in the others.")
        return steps

    @model_validator(mode="after")
    def _validate_subnetwork_search(self) -> Self:
        if any(isinstance(step, SubnetworkSearch) for step in self.select[:-1]):
            raise ValueError("A `subnetwork` step must be the last step of `select`.")
        if self.subnetwork_search and (self.candidates.gmt or isinstance(self.learner, Dirac)):
            raise ValueError("A `subnetwork` step cannot be combined with `candidates.gmt` or the `dirac` learner.")
        return self

    @property
    def subnetwork_search(self) -> SubnetworkSearch | None:
        return next((step for step in self.select if isinstance(step, SubnetworkSearch)), None)

    def replace_validation(self, **changes: Any) -> "Recipe":
        """Return a copy in which the keys of `validation` have the values in `changes`."""
        return self.model_copy(update={"validation": self.validation.model_copy(update=changes)})

    @property
    def sizes(self) -> tuple[int, ...]:
        """Return the feature counts that tuning compares, which are empty if no selection step has several."""
        return next((step.top for step in self.select if step.top and len(step.top) > 1), ())
