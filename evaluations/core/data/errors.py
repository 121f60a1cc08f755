"""The errors that explain why an estimate has no value."""

DELAYED_ENTRY_REASON = "This estimate has no established form for delayed entry (left truncation)."
MATCHED_SETS_REASON = "Matched sets without sampling weights support only comparisons within the sets."


class NotEstimableError(Exception):
    """The estimate is undefined for the analysis set. The message is published as its `reason`."""


class SamplingDesignError(NotEstimableError):
    """The sampling design rules out this estimate, whatever the outcomes. `advice` says how to change the plan."""

    def __init__(self, reason: str, advice: str = "Choose another metric.") -> None:
        super().__init__(reason)
        self.advice = advice
