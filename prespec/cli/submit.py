import json
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from prespec.cli import _options
from registry.core.base.errors import InputError, Problem

if TYPE_CHECKING:
    from prespec.client import Client


@click.command()
@click.argument("study_directory", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--cohort",
    "cohorts",
    multiple=True,
    type=_options.RegistryId("CO"),
    help="A cohort's id. Repeat it for each cohort path in the plan.",
)
@click.option("--development", type=_options.RegistryId("CO"), help="The id of the signature's development cohort.")
@click.option("--team", type=_options.RegistryId("TM"), help="Required if you belong to several teams.")
@click.option("--study", type=_options.RegistryId("PS"), help="Replace this draft's plan, or amend this locked study.")
@click.option("--lock", is_flag=True, help="Lock the plan if its preflight passes, and save the receipt in DIR.")
@click.option(
    "--embargo",
    type=click.DateTime(["%Y-%m-%d"]),
    help="With a first --lock: the date on which the study becomes public.",
)
@click.option("--reason", default="", help="With --lock: the reason for an amendment.")
@click.option("--request", is_flag=True, help="Ask the custodians to unblind the locked plan.")
@_options.server_option
def command(
    study_directory: Path,
    cohorts: tuple[str, ...],
    development: str | None,
    team: str | None,
    study: str | None,
    lock: bool,
    embargo: datetime | None,
    reason: str,
    request: bool,
    server: str,
) -> None:
    """Send a study directory's plan and signatures to a registry, and show the preflight.

    No cohort's files are sent. The plan stays a private draft until you add --lock.
    """
    from audits.core.outline import PlanOutline
    from audits.core.results import Preflight
    from prespec.cli import _formatting
    from prespec.cli._sample_size_text import format_outline
    from prespec.client import Client
    from registry.core.base.files import DiskFile
    from registry.core.studies.submissions import read_submission

    if (embargo or reason or (request and not study)) and not lock:
        raise click.UsageError("--embargo, --reason and a new study's --request require --lock.")
    if reason and not study:
        raise click.UsageError(
            "--reason applies to an amendment and requires --study. Without it, a new study would be locked."
        )
    plan = study_directory if study_directory.is_file() else study_directory / "plan.yaml"
    submission = read_submission(DiskFile(plan), cohorts, development)
    body = {name: spec.to_document() for name, spec in vars(submission).items() if spec}
    with Client(server, needs_token=True) as client:
        study, digest = _submit_plan(client, body, team, study)
        preflight = _wait_for_preflight(client, study, digest)
        summary = (
            _formatting.format_preflight(Preflight(**preflight["result"]))
            if preflight["result"]
            else format_outline(PlanOutline(**preflight["outline"]))
        )
        click.echo("\n\n".join(filter(None, (preflight["diff"], summary))))
        if lock:
            receipt = _lock_plan(client, study, preflight, embargo.date().isoformat() if embargo else None, reason)
            click.echo(f"\nVersion {receipt['version']} is locked, with the digest {digest}.")
            click.echo(f"Keep its receipt: {_save_receipt(receipt, study, plan.parent)}")
        elif request and preflight["version"] is None:
            raise InputError(Problem("not-locked", "The submitted plan is not locked.", "Add --lock to lock it first."))
        if request:
            client.post_json(f"studies/{study}/request/", json={"digest": digest})
        current_study = client.get_json(f"studies/{study}/")
    click.echo(
        f"\n{study} ({current_study['state']}): {client.server}/studies/{study}/\n{current_study['next']['text']}"
    )


def _submit_plan(client: "Client", body: dict[str, Any], team: str | None, study: str | None) -> tuple[str, str]:
    """Submit the plan in `body` through `client`, and return the study id and the plan digest.

    If the id `study` is given, the plan is proposed for that study. Otherwise it becomes a new draft, owned by the team
    with id `team` if that is given.
    """
    try:
        if study:
            response = client.post_json(f"studies/{study}/propose/", json=body)
        else:
            response = client.post_json("studies/", json=body | ({"team": team} if team else {}))
    except InputError as error:
        # An unchanged plan is not an error: --request resubmits the locked plan.
        if study and error.problems[0].code == "unchanged-plan":
            return study, client.get_json(f"studies/{study}/")["plan_digest"]
        raise
    return response["id"], response["proposal_digest"]


def _wait_for_preflight(client: "Client", study: str, digest: str) -> dict[str, Any]:
    from prespec.client import parse_problems

    click.echo(f"Study {study}: waiting for the preflight.", err=True)
    preflight = client.poll_until(f"studies/{study}/preflight/", until=lambda response: response["state"] != "pending")
    if preflight["digest"] != digest:
        message = "The study's pending plan differs from the submitted plan."
        raise InputError(Problem("other-plan", message, f"See {client.server}/studies/{study}/"))
    if preflight["state"] == "failed":
        message = f"Preflight failed for study {study}; no outcomes were unblinded."
        summary_problem = Problem("preflight-failed", message, f"Fix plan.yaml and resubmit with --study {study}.")
        raise InputError(*parse_problems(preflight), summary_problem)
    return preflight


def _lock_plan(client: "Client", study: str, preflight: dict[str, Any], embargo: str | None, reason: str) -> Any:
    """Lock or amend, through `client`, the plan of `study` that passed `preflight`, and return its receipt.

    If it is already locked, return the existing receipt. Raise InputError if the end date `embargo` or the amendment
    `reason` cannot be applied, or if an amendment has no `reason`.
    """
    current_study = client.get_json(f"studies/{study}/")
    if current_study["state"] == "draft":
        if reason:
            raise InputError(
                Problem(
                    "bad-reason", "--reason applies only to amendments, and the study is a draft.", "Omit --reason."
                )
            )
        return client.post_json(
            f"studies/{study}/lock/", json={"digest": preflight["digest"], "embargo_until": embargo}
        )
    if embargo and embargo != current_study["embargo_until"]:
        embargo_description = (
            f"an embargo until {current_study['embargo_until']}"
            if current_study["embargo_until"]
            else "no embargo, and is public"
        )
        message = f"The study has {embargo_description}. Only the first lock can set one."
        raise InputError(Problem("bad-embargo", message, "Omit --embargo."))
    if preflight["version"]:
        return client.get_json(f"studies/{study}/receipts/{preflight['version']}/")
    if not reason:
        raise InputError(Problem("no-reason", "Amending a locked plan requires a reason.", "Add --reason."))
    return client.post_json(f"studies/{study}/amend/", json={"digest": preflight["digest"], "reason": reason})


def _save_receipt(receipt: dict[str, Any], study: str, output_directory: Path) -> Path:
    from registry.core.base.files import open_output_directory

    path = output_directory / f"{study}-receipt-{receipt['version']}.json"
    with open_output_directory(output_directory):
        path.write_text(json.dumps(receipt, indent=1), encoding="utf-8")
    return path
