"""A study's overall conclusion from its primary verdicts. `success` cannot distinguish not met from not estimable."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any


class Conclusion(StrEnum):
    MET = "met"
    NOT_MET = "not-met"
    NOT_ESTIMABLE = "not-estimable"
    """The hypotheses on which success depends could not be decided."""
    INCONCLUSIVE = "inconclusive"
    """One met hypothesis would have sufficed. Some were not met, and the others could not be decided."""


def draw_conclusion(primary_verdicts: Sequence[str], multiplicity: str) -> Conclusion:
    """Return the conclusion from `primary_verdicts`, in the plan's order, under the `multiplicity` procedure."""
    verdicts = {Conclusion(verdict) for verdict in primary_verdicts}
    if multiplicity == "fixed-sequence":
        return Conclusion(primary_verdicts[0])
    if len(verdicts) == 1:
        return verdicts.pop()
    if multiplicity == "co-primary":
        return Conclusion.NOT_MET if Conclusion.NOT_MET in verdicts else Conclusion.NOT_ESTIMABLE
    return Conclusion.MET if Conclusion.MET in verdicts else Conclusion.INCONCLUSIVE


def read_conclusion(results: Mapping[str, Any]) -> Conclusion:
    """Return the conclusion of the results.json document `results`."""
    verdicts = [hypothesis["verdict"] for hypothesis in results["hypotheses"] if hypothesis["role"] == "primary"]
    return draw_conclusion(verdicts, results["plan"].get("multiplicity", "holm"))
