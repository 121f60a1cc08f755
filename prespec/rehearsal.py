"""Local evaluation and audit of a study directory, without a registry."""

import os
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd

from audits.core.engine import assess
from audits.core.publication import preview_publication
from audits.core.recalibrated_signature import build_recalibrated_signature
from audits.core.report.author_files import INDEX_FILE_NAME, AuthorFile, build_author_files
from audits.core.report.build import build_report
from audits.core.report.context import ReportContext
from audits.core.report.estimates_csv import format_estimates_csv
from audits.core.report.pdf import render_pdf
from audits.core.results import Results
from registry.core.base.errors import InputError, Problem
from registry.core.base.files import open_output_directory
from registry.core.base.progress import ProgressCallback, ignore_progress
from registry.core.cohorts.cell_size import DEFAULT_MIN_CELL_SIZE, MAX_MIN_CELL_SIZE
from registry.core.signatures.writer import write_signature
from registry.core.specs.estimate_key import FILTER_FIELDS
from registry.core.studies.directory import load_study

RECALIBRATED_DIRECTORY_NAME = "recalibrated"

AUTHOR_DIRECTORY_NAME = "manuscript-files"


@dataclass(frozen=True)
class Rehearsal:
    results: Results
    study_directory: Path = Path()
    """The directory to which the plan's paths are relative."""

    @property
    def estimates(self) -> pd.DataFrame:
        """Return a DataFrame with one row per estimate, and a column for each field of its `EstimateFilter`."""
        rows = [
            estimate.model_dump(exclude={"where", "subset"}) | estimate.where.get_set_fields()
            for estimate in (*self.results.estimates, *self.results.complete_cases)
        ]
        leading_columns = ["metric", *FILTER_FIELDS]
        return pd.DataFrame(rows, columns=[*leading_columns, *(key for key in rows[0] if key not in leading_columns)])

    @property
    def hypotheses(self) -> pd.DataFrame:
        return pd.DataFrame([verdict.model_dump() for verdict in self.results.hypotheses])

    @property
    def findings(self) -> pd.DataFrame:
        return pd.DataFrame([finding.model_dump() for finding in self.results.findings])

    def to_json(self) -> str:
        return self.results.model_dump_json(indent=1)

    def write(self, out: str | PathLike[str]) -> None:
        """Write results.json, estimates.csv and report.pdf to the directory `out`, creating it if necessary.

        The figures, tables and checklists go in its subdirectory `manuscript-files`. If the plan recalibrates, the new
        signature goes in `recalibrated`.
        """
        report = build_report(self.results)
        with open_output_directory(Path(out)) as output_directory:
            (output_directory / "results.json").write_text(self.to_json() + "\n", encoding="utf-8")
            (output_directory / "estimates.csv").write_text(format_estimates_csv(self.results), encoding="utf-8")
            (output_directory / "report.pdf").write_bytes(render_pdf(report))
            author_files = build_author_files(ReportContext(self.results, None), report)
            _write_author_files(output_directory / AUTHOR_DIRECTORY_NAME, author_files)
            signature_directory = output_directory / RECALIBRATED_DIRECTORY_NAME
            cohort_path = (self.study_directory / self.results.plan.cohorts[0]).resolve()
            cohort_reference = Path(os.path.relpath(cohort_path, signature_directory.resolve())).as_posix()
            if signature := build_recalibrated_signature(self.results, cohort_reference):
                write_signature(signature, signature_directory)


def _write_author_files(output_directory: Path, files: list[AuthorFile]) -> None:
    """Write `files` to `output_directory`, and remove those that an earlier rehearsal listed there, and no others."""
    index_path = output_directory / INDEX_FILE_NAME
    index_lines = index_path.read_text("utf-8-sig", errors="replace").splitlines() if index_path.exists() else []
    listed_paths = {line.partition(",")[0] for line in index_lines}
    for path in output_directory.glob("*/*"):
        if path.relative_to(output_directory).as_posix() in listed_paths:
            path.unlink()
    for file in files:
        (output_directory / file.path).parent.mkdir(parents=True, exist_ok=True)
        (output_directory / file.path).write_bytes(file.content)


def rehearse(
    folder: str | PathLike[str],
    *,
    progress: ProgressCallback = ignore_progress,
    confirm: bool = False,
    as_released: bool = False,
    minimum: int | None = None,
) -> Rehearsal:
    """Run the plan in the study directory `folder`. Raise InputError, listing every problem, if it cannot run.

    If `confirm` is true, each hypothesis's estimate is recomputed with lifelines or scikit-learn, as in a registered
    run, and a disagreement raises ConfirmationError.

    If `as_released` is true, the results pass disclosure control as in a registry whose minimum group size is
    `minimum`, by default 5. Otherwise they are exact, and `minimum` must not be given.
    """
    if minimum is not None and not as_released:
        hint = "Add `--as-released`, or `as_released=True` in Python."
        raise InputError(Problem("bad-minimum", "`minimum` applies only to released results.", hint, key="minimum"))
    minimum = DEFAULT_MIN_CELL_SIZE if minimum is None else minimum
    if not 1 <= minimum <= MAX_MIN_CELL_SIZE:
        message = f"`minimum` must be between 1 and {MAX_MIN_CELL_SIZE}, got {minimum}."
        raise InputError(Problem("bad-minimum", message, "Use the custodian's minimum group size.", key="minimum"))
    progress("Reading the files", 0, 1)
    inputs = load_study(Path(folder))
    if as_released:
        return Rehearsal(
            preview_publication(inputs, min_cell_size=minimum, progress=progress, confirm=confirm),
            Path(folder).resolve(),
        )
    return Rehearsal(assess(inputs, progress=progress, confirm=confirm), Path(folder).resolve())
