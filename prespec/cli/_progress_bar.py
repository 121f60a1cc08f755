"""Progress bars, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress as Bars

from registry.core.base.progress import ProgressCallback


@contextmanager
def show_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a progress callback that updates one bar, or prints a line per stage if stderr is not a terminal."""
    console = Console(stderr=True)
    with Bars(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False) as bars:
        task_id = bars.add_task("Starting", total=None)

        def update_progress(stage: str, completed_count: int, total_count: int) -> None:
            if not console.is_terminal and escape(stage) != bars.tasks[0].description:
                console.print(stage, markup=False, highlight=False)
            bars.update(task_id, description=escape(stage), completed=completed_count, total=total_count)

        yield update_progress
