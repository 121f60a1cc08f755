from typing import Any

from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_applicable_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from evaluations.core.training.schemas import Replay, ReplayedClaim

METRIC_TITLES = {
    "auc": "AUC",
    "harrell_c": "C index",
    "accuracy": "accuracy",
    "balanced_accuracy": "mean of sensitivity and specificity",
}
CLAIM_TOLERANCE = 0.05
"""A biased validation scheme explains a claim if its estimate is at most this far below the claimed value."""
MISSING_DECLARATION_ADVICE = (
    "Have the signature state when its features were selected and what performance is claimed "
    "(`development.internal_validation` in signature.yaml), and the recipe, cohort and endpoint from which that can be "
    "replayed (`development` in signature.yaml)."
)


@declare_rule("Features chosen before cross-validation", value_sources=["replay"])
def selection_outside_cv(context: RuleContext) -> RuleResult:
    """The features were chosen on all the development data, and only the classifier was validated. This is either
    declared, or shown by replay: the recipe is rerun on the development cohort with every step inside each fold, and
    the claimed performance is beyond what that gives, allowing for random variation between splits.

    Why it matters: The held-out patients have already influenced feature selection, so they no longer test them. Among
    thousands of candidates, this makes pure noise look like an excellent signature. Expect less than was claimed.

    What to do: Repeat the selection and any tuning inside each fold, as `prespec develop` does, and report that
    estimate in place of the claim.

    Source: Ambroise and McLachlan (2002), PNAS 99:6562; Simon et al. (2003), J Natl Cancer Inst 95:14.
    """
    validation = context.development.internal_validation
    if validation is None:
        return make_not_checked_result(
            "The signature does not say how it was validated in development.", MISSING_DECLARATION_ADVICE
        )
    if validation.method == "resubstitution" or (validation.method == "none" and not validation.claims):
        return make_not_applicable_result("No performance on held-out development patients is claimed.")
    replay = context.probes.replay or Replay()
    if replay.claims:
        return _check_replay(context, replay, validation.selection)
    if validation.selection == "outside":
        summary = "The features are declared to have been chosen on all the data, before any patients were held out."
        return make_flagged_result(summary, {"selection": "outside", "claims": validation.claims}, basis="declared")
    if context.development.recipe and context.development.cohort_references and validation.claims:
        context.require_evaluation()
        return make_not_checked_result(
            f"The claim could not be replayed. {replay.reason or ''}".strip(), MISSING_DECLARATION_ADVICE
        )
    if validation.selection is None:
        return make_not_checked_result(
            "The signature does not say when its features were chosen.", MISSING_DECLARATION_ADVICE
        )
    selection_text = (
        "inside each fold or training set" if validation.selection == "inside" else "without the development outcomes"
    )
    summary = f"The features are declared to have been chosen {selection_text}. That was not replayed."
    return make_passed_result(summary, {"selection": validation.selection}, basis="declared")


def _check_replay(context: RuleContext, replay: Replay, selection: str | None) -> RuleResult:
    claim = max(replay.claims, key=lambda claim: claim.claimed - claim.reach)
    evidence: dict[str, Any] = claim.model_dump() | replay.model_dump(include={"scheme", "patients", "candidates"})
    summary = (
        f"The claimed {METRIC_TITLES[claim.metric]} is {claim.claimed:.2f}. Replayed on {replay.patients:,} "
        f"development patients with every step inside {replay.scheme}, the recipe gives {claim.complete:.2f}, and at "
        f"most {claim.reach:.2f} with a favourable split."
    )
    if claim.claimed > claim.reach:
        biased_scheme, sentence = _identify_biased_scheme(claim)
        return make_flagged_result(f"{summary} {sentence}", evidence | {"shortcut": biased_scheme})
    if selection == "outside":
        return make_flagged_result(
            f"The features are declared to have been chosen on all the data. {summary}", evidence, basis="declared"
        )
    recipe = context.development.recipe
    selects_from_all = recipe and recipe.select and not (recipe.candidates.genes or recipe.candidates.gmt)
    if selects_from_all and (replay.candidates or 0) <= len(context.signature.inputs):
        return make_not_checked_result(
            "The development cohort holds only the signature's own features, so their choice cannot be replayed.",
            "Give the development cohort the whole matrix from which the features were chosen.",
        )
    return make_passed_result(summary, evidence)


def _identify_biased_scheme(claim: ReplayedClaim) -> tuple[str | None, str]:
    """Return the biased validation scheme that best explains the performance in `claim`, and an explanation.

    The scheme is "selection-outside", "resubstitution", or None if neither reaches the claimed value.
    """
    selection_outside_estimate, apparent_estimate = claim.selection_outside or 0, claim.resubstitution or 0
    estimates_text = (
        f"Selecting the features on all the patients first gives {selection_outside_estimate:.2f}, and testing on the "
        f"training patients gives {apparent_estimate:.2f}."
    )
    if claim.claimed > max(selection_outside_estimate, apparent_estimate) + CLAIM_TOLERANCE:
        return None, f"{estimates_text} Neither reaches the claim, so the recipe may not describe all that was done."
    if claim.claimed <= max(
        selection_outside_estimate + CLAIM_TOLERANCE, (selection_outside_estimate + apparent_estimate) / 2
    ):
        return "selection-outside", f"{estimates_text} Selection outside the folds would explain the claim."
    return "resubstitution", f"{estimates_text} Only the second, resubstitution, reaches the claim."
