"""The report that `prespec develop` writes."""

from collections.abc import Iterator
from importlib.metadata import version

import numpy as np
import yaml

from audits.core.formatting import format_count, format_integer, format_list, format_number, format_p_statement
from audits.core.report.axes import build_axis, build_unit_axis
from audits.core.report.document_model import (
    Block,
    Cell,
    Chart,
    Column,
    Fact,
    Facts,
    Figure,
    Listing,
    Paragraph,
    Report,
    Row,
    Section,
    Series,
    Table,
    Tile,
    Tiles,
)
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate
from evaluations.core.training.schemas import DevelopmentResults

_APPROACH_LABELS = {
    "resubstitution": "Resubstitution",
    "selection-outside": "Selection outside",
    "complete": "Complete",
}
_MAX_LISTED_FEATURES = 20
_EXCLUSION_LABELS = {
    "other_arm": "in another arm",
    "assay_failed": "whose assay failed",
    "missing_input": "with no candidate measured",
    "missing_data_type": "who lack a data type",
    "missing_outcome": "with no outcome",
    "missing_covariates": "who lack a covariate",
    "missing_site": "with no site",
    "missing_batch": "with no batch",
    "duplicate": "with a duplicate specimen",
}


def build_development_report(results: DevelopmentResults, title: str) -> Report:
    warnings = ["Internal validation only: the signature has yet to be locked and validated on new patients."]
    if results.simulated:
        warnings.append("Simulated data: the patients are synthetic.")
    return Report(
        kind="Development report",
        title=title,
        reference="Development",
        warnings=warnings,
        summary=[
            _build_summary_facts(results),
            _build_estimate_tiles(results),
            build_performance_table(results),
            *_build_cohort_tables(results),
            *_build_validation_figures(results),
        ],
        sections=[
            Section(key="features", title="Features", blocks=list(_build_feature_blocks(results))),
            Section(key="recipe", title="Recipe", blocks=list(_build_recipe_blocks(results))),
        ],
    )


def get_main_estimate(results: DevelopmentResults) -> Estimate:
    """Return the main metric's estimate in `results` from complete cross-validation."""
    return next(estimate for estimate in results.estimates if estimate.where.model == "complete")


def _build_summary_facts(results: DevelopmentResults) -> Facts:
    exclusions = format_list(
        f"{patient_count:,} {_EXCLUSION_LABELS[reason]}" for reason, patient_count in results.excluded.items()
    )
    selected_count = sum(feature.in_signature for feature in results.features)
    covariates = f", with {format_list(results.recipe.covariates, 6)}" if results.recipe.covariates else ""
    subnetworks = f" in {format_count(len(results.subnetworks), 'subnetwork')}" if results.subnetworks else ""
    event_text = "" if results.events is None else f"{format_count(results.events, 'event')} in "
    facts = {
        "Cohorts" if results.by_cohort else "Cohort": results.cohort,
        "Endpoint": f"{results.endpoint}: {event_text}{format_integer(results.patients)} patients",
        "Excluded": exclusions,
        "Signature": f"{selected_count:,} of {format_count(results.candidates, 'candidate')}{subnetworks}{covariates}",
        "Data types": format_list(
            f"{counts.name} ({counts.in_signature:,} of {counts.candidates:,})" for counts in results.data_types
        ),
        "Validation": results.scheme,
    }
    return Facts(facts=[Fact(label=label, text=text) for label, text in facts.items() if text])


def _build_estimate_tiles(results: DevelopmentResults) -> Tiles:
    main_estimate = get_main_estimate(results)
    permutation_note = "" if main_estimate.p is None else f" Permutation {format_p_statement(main_estimate.p)}."
    notes = {
        "resubstitution": "Evaluated on the training data. Biased upwards.",
        "selection-outside": "Feature selection included the held-out patients. Biased upwards.",
        "complete": f"The estimate to report.{permutation_note}",
    }
    return Tiles(
        tiles=[
            Tile(
                label=f"{label}: {METRICS[estimate.metric].title}",
                value=format_number(estimate.estimate),
                note=notes[approach],
                tone="info" if approach == "complete" else "muted",
            )
            for (approach, label), estimate in zip(_APPROACH_LABELS.items(), results.estimates, strict=False)
        ]
    )


def build_performance_table(results: DevelopmentResults) -> Table:
    rows: dict[str, list[Cell]] = {}
    for estimate in results.estimates:
        horizon_suffix = f" at {results.horizon}" if results.horizon and estimate.metric != "harrell_c" else ""
        cells = rows.setdefault(estimate.metric, [Cell(text=METRICS[estimate.metric].title + horizon_suffix)])
        cells.append(Cell(text=format_number(estimate.estimate), strong=estimate.where.model == "complete"))
        if estimate.where.model == "complete":
            cells.append(Cell(text=_format_repeat_range(estimate)))
    reasons = dict.fromkeys(estimate.reason for estimate in results.estimates if estimate.reason)
    has_repeats = any(cells[-1].text for cells in rows.values())
    return Table(
        title="Performance",
        columns=[
            Column(title="Metric", width=2.2),
            *(Column(title=label, numeric=True) for label in _APPROACH_LABELS.values()),
            Column(title="Repeat range" if has_repeats else "", width=1.2, numeric=True),
        ],
        rows=[Row(cells=cells) for cells in rows.values()],
        note=" ".join(
            ["The range over repeats reflects only the random assignment to folds."] * has_repeats + list(reasons)
        ),
    )


def _build_cohort_tables(results: DevelopmentResults) -> Iterator[Table]:
    if not results.by_cohort:
        return
    titles = ("Patients", "Events", f"Complete {METRICS[get_main_estimate(results).metric].title}")
    yield Table(
        title="Performance by cohort",
        columns=[Column(title="Cohort", width=3), *(Column(title=title, numeric=True) for title in titles)],
        rows=[
            Row(
                cells=[
                    Cell(text=cohort.name),
                    Cell(text=format_integer(cohort.patients)),
                    Cell(text=format_integer(cohort.events)),
                    Cell(text=format_number(cohort.estimate)),
                ]
            )
            for cohort in results.by_cohort
        ],
        note="Overall discrimination also compares only patients of the same cohort.",
    )


def _format_repeat_range(estimate: Estimate) -> str:
    lowest_value, highest_value = estimate.details.get("lowest"), estimate.details.get("highest")
    if not isinstance(lowest_value, float) or not isinstance(highest_value, float) or estimate.details["repeats"] == 1:
        return ""
    return f"{format_number(lowest_value)} to {format_number(highest_value)}"


def _build_validation_figures(results: DevelopmentResults) -> Iterator[Figure]:
    if charts := [*_build_roc_charts(results), *_build_permutation_charts(results)]:
        yield Figure(title="Complete cross-validation, compared with biased methods and chance", charts=charts)


def _build_roc_charts(results: DevelopmentResults) -> Iterator[Chart]:
    roc_series = [
        Series(label=_APPROACH_LABELS[curve.where.model or ""], style=style, x=[0, *curve.x], y=[0, *curve.y])
        for style, curve in enumerate(reversed(results.curves))
    ]
    if roc_series:
        yield Chart(
            title="ROC curves" + (f" at {results.horizon}" if results.horizon else ""),
            description="The mean ROC curve of each approach. The table gives the areas under them.",
            x=build_unit_axis("1 − specificity"),
            y=build_unit_axis("Sensitivity"),
            series=[*roc_series, Series(shape="guide", x=[0, 1], y=[0, 1])],
        )


def _build_permutation_charts(results: DevelopmentResults) -> Iterator[Chart]:
    null_values, observed_estimate = (
        [value for value in results.permutations if value is not None],
        get_main_estimate(results),
    )
    if not null_values or observed_estimate.estimate is None:
        return
    metric = METRICS[observed_estimate.metric]
    counts, edges = np.histogram(null_values, bins=40, range=metric.range)
    y_axis = build_axis([0, int(counts.max())], "Permutations")
    yield Chart(
        title=f"Complete cross-validation on {format_count(len(null_values), 'permutation')} of the outcomes",
        description="A histogram of the complete estimate on permuted outcomes, with the observed estimate marked.",
        x=build_unit_axis(metric.title) if metric.scale == "probability" else build_axis(metric.range, metric.title),
        y=y_axis,
        series=[
            Series(label="Observed", x=[observed_estimate.estimate] * 2, y=[0, y_axis.high]),
            Series(label="Permuted", style=1, x=np.repeat(edges, 2).tolist(), y=[0, *np.repeat(counts, 2).tolist(), 0]),
        ],
    )


def _build_feature_blocks(results: DevelopmentResults) -> Iterator[Block]:
    if results.by_size:
        yield _build_size_figure(results)
    listed_features = results.features[:_MAX_LISTED_FEATURES]
    if not listed_features:
        yield Paragraph(text="The signature uses covariates alone.")
        return
    if results.subnetworks:
        yield _build_subnetwork_table(results)
    yield Table(
        title="Selection frequency",
        columns=[Column(title="Candidate", width=3), Column(title="Folds", numeric=True), Column(title="In signature")],
        rows=[
            Row(
                cells=[
                    Cell(text=feature.name),
                    Cell(text=f"{feature.share:.0%}"),
                    Cell(text="yes" if feature.in_signature else ""),
                ]
            )
            for feature in listed_features
        ],
        note=f"All {len(results.features):,} candidates that any model used are in results.json. "
        "Folds share most of their patients, so even a noise feature can be selected often.",
    )


def _build_subnetwork_table(results: DevelopmentResults) -> Table:
    return Table(
        title="Subnetworks of the signature",
        columns=[Column(title="Seed"), Column(title="Other genes, in order of addition", width=4)],
        rows=[
            Row(cells=[Cell(text=subnetwork.genes[0]), Cell(text=", ".join(subnetwork.genes[1:]))])
            for subnetwork in results.subnetworks[:_MAX_LISTED_FEATURES]
        ],
        note=f"All {len(results.subnetworks):,} are in results.json, by descending association with the outcome.",
    )


def _build_size_figure(results: DevelopmentResults) -> Figure:
    points, title = results.by_size, METRICS[get_main_estimate(results).metric].title
    chance = METRICS[get_main_estimate(results).metric].null or 0
    series = Series(
        label="Mean and range of the repeats",
        shape="marked-line",
        x=[point.size for point in points],
        y=[point.estimate for point in points],
        lower=[point.lowest for point in points],
        upper=[point.highest for point in points],
    )
    unit = "subnetworks" if (search := results.recipe.subnetwork_search) and len(search.top) > 1 else "features"
    x_axis = build_axis(series.x, f"{unit.capitalize()} selected", log=10 * series.x[0] < series.x[-1] <= 1000)
    chart = Chart(
        description=f"{title} by number of {unit}: "
        + format_list(f"{format_number(point.estimate)} with {point.size:,}" for point in points)
        + ".",
        x=x_axis,
        y=build_axis([chance, 1, *(point.lowest for point in points)], title),
        series=[series, Series(shape="guide", x=[x_axis.low, x_axis.high], y=[chance, chance])],
    )
    tuning_note = "".join(f"Tuning on all the patients chose {point.size:,}. " for point in points if point.chosen)
    note = f"{tuning_note}The maximum of this curve is optimistic: the complete estimate tunes within each fold."
    return Figure(title=f"Performance by number of {unit}", charts=[chart], note=note)


def _build_recipe_blocks(results: DevelopmentResults) -> Iterator[Block]:
    recipe, candidates = results.recipe.to_document(), results.recipe.candidates
    recipe["candidates"] = "all features"
    if candidates.genes:
        recipe["candidates"] = f"a list of {format_count(len(candidates.genes), 'gene')}"
    elif candidates.gmt:
        method = "" if results.recipe.learner.kind == "dirac" else f", scored by {candidates.method}"
        recipe["candidates"] = format_count(len(candidates.gmt), "pathway") + method
    if candidates.data_types:
        recipe["candidates"] += f", from {format_list(candidates.data_types)}"
    if search := results.recipe.subnetwork_search:
        recipe["select"][-1] = search.model_dump(mode="json", exclude={"network"}) | {
            "network": format_count(len(search.network), "edge")
        }
    recipe["learner"] = results.recipe.learner.model_dump(mode="json", exclude_none=True)
    yield Listing(text=yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100))
    yield from (Paragraph(text=note) for note in results.notes)
    yield Paragraph(text=f"Computed by Prespec {version('prespec')}.", small=True)
