"""Crash reports that hold no cohort data: an exception's class and stack frames, never its message.

A library's message may quote a cell, so only these reports pass from a child process to the worker's log.
"""

import logging
import traceback
from typing import Self

from registry.core.base.frozen_model import FrozenModel

logger = logging.getLogger(__name__)

LOG_RECORD_ATTRIBUTE = "crash_report"
INFRASTRUCTURE_ERRORS = (MemoryError, ImportError, OSError)
"""Failures of the host and not of the computation. They must fail the attempt, so that it can be repeated."""


class CrashReport(FrozenModel):
    component: str
    """The component that crashed, such as `rule repeated-looks`. Always a name from the source code."""
    exception_type: str
    frames: list[str]

    @classmethod
    def from_exception(cls, component: str, error: BaseException) -> Self:
        frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
        # NumPy raises a private subclass of MemoryError.
        exception_type = MemoryError if isinstance(error, MemoryError) else type(error)
        return cls(component=component, exception_type=exception_type.__name__, frames=frames)

    def __str__(self) -> str:
        return "\n  ".join([f"The {self.component} crashed with {self.exception_type} at:", *self.frames])


def log_crash(component: str, error: BaseException) -> None:
    """Log `error` as a crash of `component` that the caller recovers from.

    In a child process, the report is forwarded to the worker.
    """
    report = CrashReport.from_exception(component, error)
    logger.error("%s", report, extra={LOG_RECORD_ATTRIBUTE: report})
