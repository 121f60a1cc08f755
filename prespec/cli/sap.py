from pathlib import Path

import click


@click.command()
@click.argument("path", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="A .pdf or .docx file, or a directory for sap.pdf and sap.docx.  [default: DIR]",
)
def command(path: Path, out: Path | None) -> None:
    """Write a study directory's statistical analysis plan (SAP), as PDF and DOCX.

    It is generated from plan.yaml, and is marked as unregistered. A study's page has the registered version, with its
    amendments. No outcome is unblinded.
    """
    from audits.core.engine import run_preflight_checks
    from audits.core.outline import PlanOutline
    from audits.core.outlining import list_planned_estimates
    from audits.core.report.analysis_plan import AnalysisPlanContext, build_analysis_plan
    from evaluations.core.data.cohort_totals import count_totals
    from evaluations.core.data.patient_table import build_patient_table
    from prespec.cli._documents import write_documents
    from prespec.planning import load_local_study
    from registry.core.studies.directory import load_study

    study = load_local_study(path)
    if any(cohort.is_planned for cohort in study.specs.cohorts):
        context = AnalysisPlanContext(study.specs, study.build_outline())
    else:
        inputs = load_study(path)
        preflight = run_preflight_checks(inputs, [count_totals(cohort) for cohort in inputs.cohorts])
        outline = PlanOutline(estimates=list_planned_estimates(build_patient_table(inputs.remove_outcomes())))
        context = AnalysisPlanContext(study.specs, outline, preflight.power)
    out = out or (path.parent if path.is_file() else path)
    is_file = bool(out.suffix) and not out.is_dir()
    write_documents(build_analysis_plan(context), [out] if is_file else [out / "sap.pdf", out / "sap.docx"])
