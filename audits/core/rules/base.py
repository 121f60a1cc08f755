"""The rule abstraction: a function from a `RuleContext` to a `RuleResult`, whose docstring is its documentation."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from audits.core.findings import Family, Finding, Severity, Status
from audits.core.rules.context import OutcomesUnavailableError, RuleContext
from evaluations.core.diagnostics.schemas import Diagnostics
from evaluations.core.metrics import METRICS
from registry.core.sandbox.crash_reports import INFRASTRUCTURE_ERRORS, log_crash
from registry.core.specs.estimate_key import EstimateFilter

Basis = Literal["verified", "declared"]


@dataclass(frozen=True)
class RuleResult:
    """The study-specific part of a finding. Each optional field is documented on `Finding`."""

    status: Status
    summary: str
    evidence: Mapping[str, Any] = field(default_factory=dict)
    severity: Severity | None = None
    """Overrides the rule's default severity."""
    advice: str = ""
    """Overrides the rule's "What to do" paragraph."""
    basis: Basis | None = None
    """Overrides the rule's default basis."""
    confidential: Sequence[str] = ()
    quotes: Sequence[EstimateFilter] = ()


def make_flagged_result(summary: str, evidence: Mapping[str, Any] | None = None, **result_fields: Any) -> RuleResult:
    return RuleResult("flagged", summary, evidence or {}, **result_fields)


def make_passed_result(summary: str, evidence: Mapping[str, Any] | None = None, **result_fields: Any) -> RuleResult:
    return RuleResult("passed", summary, evidence or {}, **result_fields)


def make_not_checked_result(summary: str, advice: str) -> RuleResult:
    return RuleResult("not-checked", summary, advice=advice)


def make_not_applicable_result(summary: str) -> RuleResult:
    return RuleResult("not-applicable", summary)


OUTCOMES_REQUIRED_RESULT = make_not_checked_result(
    "This rule needs the outcomes.", "It runs when the study is unblinded."
)
CRASHED_RESULT = make_not_checked_result(
    "The check could not be completed, because of an internal error in Prespec.", "Report the error to the operator."
)


@dataclass(frozen=True)
class Rule:
    check: Callable[[RuleContext], RuleResult]
    title: str
    severity: Severity
    basis: Basis
    diagnostic: str | None
    value_sources: Sequence[str] | None

    @property
    def slug(self) -> str:
        return self.check.__name__.replace("_", "-")

    @property
    def family(self) -> Family:
        """Return the name of the package that contains the rule."""
        family: Family = self.check.__module__.split(".")[-2]  # type: ignore[assignment]
        return family

    @property
    def paragraphs(self) -> list[str]:
        return [" ".join(paragraph.split()) for paragraph in (inspect.getdoc(self.check) or "").split("\n\n")]

    def get_section(self, heading: str) -> str:
        """Return the docstring paragraph after the prefix `heading`, or an empty string if there is none."""
        prefix = f"{heading}: "
        return next((text.removeprefix(prefix) for text in self.paragraphs if text.startswith(prefix)), "")

    def __call__(self, context: RuleContext) -> Finding:
        try:
            return self.build_finding(
                CRASHED_RESULT if self.diagnostic in context.probes.failed else self.check(context)
            )
        except OutcomesUnavailableError:
            return self.build_finding(OUTCOMES_REQUIRED_RESULT)
        except INFRASTRUCTURE_ERRORS:
            raise
        except Exception as error:  # noqa: BLE001 (a rule that crashes must not fail the study)
            log_crash(f"rule {self.slug}", error)
            return self.build_finding(CRASHED_RESULT)

    def build_finding(self, result: RuleResult) -> Finding:
        is_flagged = result.status == "flagged"
        return Finding(
            rule=self.slug,
            family=self.family,
            title=self.title,
            status=result.status,
            severity=(result.severity or self.severity) if is_flagged else None,
            summary=result.summary,
            why=self.get_section("Why it matters") if is_flagged else "",
            advice=result.advice or (self.get_section("What to do") if is_flagged else ""),
            basis=result.basis or self.basis,
            evidence=dict(result.evidence),
            confidential=list(result.confidential),
            quotes=list(result.quotes),
        )


def declare_rule(
    title: str,
    *,
    severity: Severity = "major",
    basis: Basis = "verified",
    diagnostic: str | None = None,
    value_sources: Sequence[str] | None = None,
) -> Callable[[Callable[[RuleContext], RuleResult]], Rule]:
    """Return a decorator that declares a rule, in a module of the same name. The rule requires `diagnostic`, if set.

    `value_sources` lists the sources of the values in the rule's summary and evidence: metrics (for all patients, or
    for the result's `quotes`), fields of `Diagnostics`, "cohorts" for the provenance, and "power". Disclosure control
    withholds the summary and evidence if it withholds any of these. With `value_sources=None`, it withholds them
    whenever it withholds anything.

    Raise LookupError if `diagnostic` or `value_sources` has an unknown name.

    `title`, `severity` and `basis` set the fields of the same names on `Rule`.
    """
    if diagnostic is not None and diagnostic not in Diagnostics.model_fields:
        raise LookupError(f"The rule '{title}' requires the unknown diagnostic '{diagnostic}'.")
    if unknown_sources := set(value_sources or ()) - {*METRICS, *Diagnostics.model_fields, "cohorts", "power"}:
        raise LookupError(f"The rule '{title}' has unknown names in `value_sources`: {sorted(unknown_sources)}.")
    return lambda check: Rule(check, title, severity, basis, diagnostic, value_sources)
