"""Dependencies of a list of steps: its external inputs, and type checks on references to earlier steps."""

import math
from collections.abc import Iterator, Sequence

from registry.core.base.label_normalization import normalize_label
from registry.core.formula.namespace import parse_label_as_number
from registry.core.formula.program import InputUse
from registry.core.specs.table_inlining import require_distinct
from registry.core.steps.base import MissingTolerantStep, Step
from registry.core.steps.normalization import NormalizationStep


def _iter_with_predecessors(steps: Sequence[Step]) -> Iterator[tuple[Step, dict[str, Step]]]:
    predecessors: dict[str, Step] = {}
    for step in steps:
        yield step, predecessors
        predecessors[step.name] = step


def list_external_inputs(steps: Sequence[Step]) -> tuple[str, ...]:
    """Return the names of the features and covariates that `steps` read, in order of first use."""
    names = (
        name
        for step, predecessors in _iter_with_predecessors(steps)
        for name in step.input_names
        if name not in predecessors
    )
    return tuple(dict.fromkeys(names))


def find_numeric_inputs(steps: Sequence[Step]) -> set[str]:
    return {
        name
        for step, predecessors in _iter_with_predecessors(steps)
        for name in step.numeric_input_names
        if name not in predecessors
    }


def find_compared_inputs(steps: Sequence[Step]) -> list[InputUse]:
    return [
        input_use
        for step, predecessors in _iter_with_predecessors(steps)
        for input_use in step.iter_label_comparisons()
        if input_use.name not in predecessors
    ]


def find_categorical_inputs(steps: Sequence[Step]) -> set[str]:
    """Return the inputs of `steps` that are only compared with labels, and so need not be numeric."""
    compared_names = {input_use.name for input_use in find_compared_inputs(steps)}
    return compared_names - find_numeric_inputs(steps) if compared_names else compared_names


def find_optional_inputs(steps: Sequence[Step]) -> set[str]:
    """Return the numeric inputs of `steps` that every step that reads them allows to be missing."""
    required_names = {
        name
        for step, predecessors in _iter_with_predecessors(steps)
        for name in step.input_names
        if name not in predecessors and not step.allows_missing(name)
    }
    return find_numeric_inputs(steps) - required_names


def _validate_normalization_steps(steps: Sequence[Step]) -> None:
    for index, step in enumerate(steps):
        if not isinstance(step, NormalizationStep):
            continue
        if index == len(steps) - 1:
            raise ValueError(f"'{step.name}' only normalises the features. Add a step after it that gives the score.")
        if index and (step.reads_all_features or not isinstance(steps[index - 1], NormalizationStep)):
            raise ValueError(f"Move '{step.name}' up: `counts` comes first, then `reference_genes`, then other steps.")
        if unknown_names := set(step.exclude).difference(list_external_inputs(steps)):
            raise ValueError(f"'{min(unknown_names)}' is in `exclude`, but is not one of the signature's inputs.")


def validate_step_dependencies(steps: Sequence[Step]) -> None:
    """Raise ValueError if two of `steps` have the same name, or a step uses an earlier step as the wrong type."""
    require_distinct((step.name for step in steps), "step name")
    _validate_normalization_steps(steps)
    for step, predecessors in _iter_with_predecessors(steps):
        if isinstance(step, MissingTolerantStep):
            step.validate_fill_values()
        if step.ranks_all_features and (shadowed_names := predecessors.keys() & step.input_names):
            raise ValueError(f"'{step.name}' ranks features, but '{min(shadowed_names)}' is a step. Rename that step.")
        for name in predecessors.keys() & step.numeric_input_names:
            if predecessors[name].is_nominal:
                raise ValueError(f"The step '{name}' is nominal, not numeric. Compare it with a class: {name} == 'A'.")
        for input_use in step.iter_label_comparisons():
            if input_use.name in predecessors:
                _check_comparison(input_use, predecessors[input_use.name])


def _check_comparison(input_use: InputUse, source: Step) -> None:
    classes = {normalize_label(label) for label in source.labels or ()}
    for label in input_use.labels or ():
        if source.labels is None and math.isnan(parse_label_as_number(label)):
            raise ValueError(f"The step '{input_use.name}' is numeric, so it cannot equal the label '{label}'.")
        if source.labels is not None and normalize_label(label) not in classes:
            raise ValueError(
                f"The step '{input_use.name}' has no class '{label}'. Use one of: {', '.join(source.labels)}."
            )
