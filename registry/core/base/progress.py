"""Progress reporting for long-running computations."""

from collections.abc import Callable

ProgressCallback = Callable[[str, int, int], None]
"""Called with the stage name, the number of completed steps and the total number of steps."""


def ignore_progress(stage: str, completed_steps: int, total_steps: int) -> None:
    """Ignore the report that `completed_steps` of `total_steps` of `stage` are done (a no-op progress callback)."""
