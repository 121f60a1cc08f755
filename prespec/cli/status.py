import json
from typing import TYPE_CHECKING, Any

import click

from prespec.cli import _options

if TYPE_CHECKING:
    from prespec.client import Client


@click.command()
@click.argument("id", type=_options.RegistryId("PS", "CO"))
@click.option("--wait", is_flag=True, help="Wait until any queued or running job finishes.")
@click.option("--json", "as_json", is_flag=True, help="Print the API response as JSON.")
@_options.server_option
def command(id: str, wait: bool, as_json: bool, server: str) -> None:
    """Show the status of a study or a deposit, who must act next, and any results."""
    from prespec.client import Client

    is_study = id.startswith("PS")
    path = f"{'studies' if is_study else 'cohorts'}/{id}/"
    with Client(server) as client:
        resource = client.poll_until(path, until=lambda response: not (wait and _is_job_pending(response)))
        if as_json:
            click.echo(json.dumps(resource, indent=1))
        else:
            lines = _format_study_status(client, resource) if is_study else _format_cohort_status(client, resource)
            click.echo("\n".join([*lines, f"{client.server}/{path}"]))


def _is_job_pending(response: dict[str, Any]) -> bool:
    return response["state"] == "uploaded" or response.get("next", {}).get("actor") == "worker"


def _format_study_status(client: "Client", study: dict[str, Any]) -> list[str]:
    next_step = study["next"]
    title = study["title"] or f"Under embargo until {study['embargo_until']}"
    lines = [
        f"{study['id']}: {title}",
        f"State: {study['state']}{' (post hoc)' if study['post_hoc'] else ''}",
        next_step["text"] if next_step["actor"] == "nobody" else f"Next: the {next_step['actor']}. {next_step['text']}",
        f"{next_step['stage']} ({next_step['percent']}%)" if next_step["stage"] else "",
        study["withdrawal_reason"] or study["failure"],
        *_format_decline_reasons(study),
    ]
    if study["state"] == "reported" and study["readable"]:
        from audits.core.results import Results
        from prespec.cli import _formatting

        results = Results(**client.get_json(f"studies/{study['id']}/results/"))
        lines.append(f"\n{_formatting.format_results(results)}\n")
    return [line for line in lines if line]


def _format_decline_reasons(study: dict[str, Any]) -> list[str]:
    """Return one line for each custodian who declined to unblind the locked plan of `study`."""
    return [
        f"A custodian of {approval['cohort']} declined: {approval['reason']}"
        for approval in (study["approvals"] if study["state"] == "locked" and study["readable"] else ())
        if (approval["state"], approval["plan_digest"]) == ("declined", study["plan_digest"])
    ]


def _format_cohort_status(client: "Client", cohort: dict[str, Any]) -> list[str]:
    from prespec.client import parse_problems

    lines = [f"{cohort['id']}: {cohort['name'] or 'A deposit'}", f"State: {cohort['state']}"]
    if cohort["state"] == "planned":
        lines.append(f"Data expected by {cohort['expected_on']}{': overdue' if cohort['overdue'] else ''}")
    if cohort["state"] == "rejected":
        lines += map(str, parse_problems(client.get_json(f"cohorts/{cohort['id']}/custody/")))
    if totals := cohort["totals"]:
        lines.append(f"{totals['patients']:,} patients, {totals['features']:,} features")
        for name, endpoint in totals["endpoints"].items():
            lines.append(f"{name}: {'about ' if endpoint['approximate'] else ''}{endpoint['events']:,} events")
    return lines
