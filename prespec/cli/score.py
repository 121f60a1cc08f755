import sys
from pathlib import Path

import click


@click.command()
@click.argument("signature_path", metavar="SIGNATURE", type=click.Path(path_type=Path))
@click.argument("table", type=click.Path(path_type=Path))
@click.option(
    "--horizon", metavar="DURATION", help="The time horizon of the risk, such as '10 years'. Default: the first."
)
def command(signature_path: Path, table: Path, horizon: str | None) -> None:
    """Print each specimen's id, score, risk, group and any class probabilities, as CSV.

    SIGNATURE is a signature.yaml. TABLE is a cohort.yaml, a matrix in either orientation, or a table with a row per
    specimen and ids in its first column or in one called `id`.
    """
    import math

    from registry.core.base.csv_writer import write_csv
    from registry.core.base.files import DiskFile
    from registry.core.scoring import check_test_vectors, compute_prediction
    from registry.core.scoring.standalone import read_specimens
    from registry.core.specs.duration import Duration
    from registry.core.specs.loader import load_spec
    from registry.core.specs.signature import Signature

    signature = load_spec(Signature, DiskFile(signature_path))
    try:
        risk_horizon = Duration(horizon) if horizon is not None else signature.risk_horizon
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--horizon") from None
    if risk_horizon and not signature.has_risk_at(risk_horizon):
        raise click.BadParameter(f"The signature gives no risk at {risk_horizon}.", param_hint="--horizon")
    check_test_vectors(signature)
    specimens = read_specimens(DiskFile(table), signature)
    steps = specimens.run_steps(signature)
    prediction = compute_prediction(signature, steps.values, risk_horizon)

    empty_column, labels = [None] * len(specimens.ids), signature.group_labels
    probabilities = [] if prediction.class_probabilities is None else prediction.class_probabilities.T.tolist()
    class_columns = {f"probability_{label}": column for label, column in zip(labels, probabilities, strict=False)}
    rows = zip(
        specimens.ids,
        prediction.score.tolist(),
        empty_column if prediction.risk is None else prediction.risk.tolist(),
        empty_column if prediction.group is None else [labels[index] for index in prediction.group.tolist()],
        *class_columns.values(),
        strict=True,
    )
    write_csv(sys.stdout, [("id", "score", "risk", "group", *class_columns)])
    write_csv(sys.stdout, ((row[0], *[None] * len(row[1:])) if math.isnan(row[1]) else row for row in rows))
    for note in (*specimens.notes, *steps.notes):
        click.echo(note, err=True)
    if unscored_count := sum(map(math.isnan, prediction.score.tolist())):
        click.echo(
            f"{unscored_count:,} of {len(empty_column):,} specimens have no score: an input is missing or unusable.",
            err=True,
        )
