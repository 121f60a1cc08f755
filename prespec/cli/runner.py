"""The `prespec runner` commands."""

import logging
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from prespec.cli import _options
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cell_size import DEFAULT_MIN_CELL_SIZE, MAX_MIN_CELL_SIZE

if TYPE_CHECKING:
    from prespec.runner.connection import SiteConnection
    from prespec.runner.state import SiteState

logger = logging.getLogger("prespec.runner")

_home_option = click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    default=lambda: Path.home() / ".prespec-runner",
    envvar="PRESPEC_RUNNER_HOME",
    show_envvar=True,
    help="The directory of the runner's keys and records.  [default: ~/.prespec-runner]",
)
_cohort_argument = click.argument("cohort_id", metavar="COHORT", type=_options.RegistryId("CO"))


@click.group()
def command() -> None:
    """Validate on a cohort that stays on this machine. Only aggregate results are sent to the registry."""


@command.command("register")
@click.argument("cohort", type=click.Path(path_type=Path))
@click.option(
    "--minimum",
    type=click.IntRange(1, MAX_MIN_CELL_SIZE),
    default=DEFAULT_MIN_CELL_SIZE,
    show_default=True,
    help="Withhold results on fewer patients than this.",
)
@click.option("--key", "keys", multiple=True, metavar="KEY", help="The registry's key. Default: those that it lists.")
@click.option("--dry-run", is_flag=True, help="Print the summary that would be sent, and send nothing.")
@_options.server_option
@_home_option
def register_cohort(cohort: Path, minimum: int, keys: tuple[str, ...], dry_run: bool, server: str, home: Path) -> None:
    """Check a cohort.yaml and its tables, register their blind summary, and print the cohort's id.

    Requires the API token of a vetted custodian.
    """
    from prespec.client import Client
    from prespec.runner import registration
    from prespec.runner.verification import parse_checkpoint

    spec_path = cohort / "cohort.yaml" if cohort.is_dir() else cohort
    if dry_run:
        click.echo(registration.summarize_cohort(spec_path, secrets.token_bytes(32), minimum).model_dump_json(indent=1))
        return
    with Client(server, needs_token=True) as client:
        registry_keys = list(keys) or client.get_text("ledger/keys").split()
        parse_checkpoint(client.get_text("ledger/checkpoint"), registry_keys)
        state = registration.register_cohort(
            client, home, spec_path, min_cell_size=minimum, registry_keys=registry_keys
        )
    click.echo(f"The registry's key: {registry_keys[0]}\nThis site's key:    {state.load_signer().key}", err=True)
    click.echo(f"Back up {state.directory}, and leave `prespec runner start` running.", err=True)
    click.echo(state.cohort_id)


@command.command("start")
@click.option("--once", is_flag=True, help="Answer the open tasks and exit, as from cron.")
@click.option("--interval", type=click.FloatRange(0.1), default=30, show_default=True, help="Seconds between polls.")
@_home_option
def start_runner(once: bool, interval: float, home: Path) -> None:
    """Poll the registry, and answer its tasks for every cohort that is registered here. It needs no API token."""
    from prespec.runner.state import list_sites

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logger.setLevel(logging.INFO)
    while True:
        has_failed, closed_count = False, 0
        for state in list_sites(home):
            try:
                with _connect_site(state) as connection:
                    closed_count += connection.answer_open_tasks()
            except InputError as error:
                has_failed = True
                logger.error("%s: %s", state.cohort_id, error)
        if once and not closed_count:
            raise SystemExit(int(has_failed))
        # An answer can lead to the study's next task.
        time.sleep(min(interval, 1) if closed_count else interval)


@command.command("approve")
@click.argument("study", type=_options.RegistryId("PS"))
@click.option(
    "--digest",
    "digests",
    multiple=True,
    help="Approve without asking. Give it once for the reviewed plan, its signature and any comparator.",
)
@_home_option
def approve_study(study: str, digests: tuple[str, ...], home: Path) -> None:
    """Allow one evaluation of a study's locked plan on this machine's cohorts.

    If PRESPEC_TOKEN is set, the unblinding is also approved in the registry.
    """
    from prespec.runner.state import list_sites

    approved_count = 0
    for state in list_sites(home):
        with _connect_site(state) as connection:
            record = connection.fetch_locked_record(study)
        if record is None:
            continue
        locked_digests = record.compute_digests()
        plan_digest = locked_digests["plan"]
        if not digests:
            click.echo(record.model_dump_json(indent=1, exclude={"entries"}))
            click.confirm(f"Evaluate plan {plan_digest} on {state.cohort_id}?", abort=True, err=True)
        elif set(map(str.lower, digests)) != set(locked_digests.values()):
            message = f"The digests are not exactly those of the locked {' and '.join(locked_digests)} of {study}."
            raise InputError(Problem("stale-digest", message, "Omit them to review it again.", key="--digest"))
        state.save_approval(record)
        click.echo(f"{state.cohort_id}: {_approve_in_registry(state, study, plan_digest)}")
        approved_count += 1
    if not approved_count:
        message = f"{study} has not requested unblinding of a cohort on this machine."
        raise InputError(Problem("not-requested", message, "Check the id, or wait for the team's request."))


@command.command("rotate-key")
@_cohort_argument
@_home_option
def rotate_key(cohort_id: str, home: Path) -> None:
    """Revoke a cohort's signing key, and register and print a new one. Requires the API token of a custodian."""
    from prespec.client import Client
    from prespec.runner import registration
    from prespec.runner.state import list_sites

    [state] = list_sites(home, cohort_id)
    with state.hold_lock(), Client(state.load_config().server, needs_token=True) as client:
        click.echo(registration.rotate_key(client, state).key)


@command.command("revoke-key")
@_cohort_argument
@_options.server_option
def revoke_key(cohort_id: str, server: str) -> None:
    """Revoke a cohort's signing key, from any machine. Requires the API token of a custodian."""
    from prespec.client import Client

    with Client(server, needs_token=True) as client:
        client.post_json(f"sites/{cohort_id}/revoke-key/")
    click.echo(f"The key of {cohort_id} is revoked. `prespec runner rotate-key` registers a new one.")


@command.command("trust")
@click.argument("key")
@_home_option
def trust_key(key: str, home: Path) -> None:
    """Also accept checkpoints that are signed with KEY, after the registry has rotated its key."""
    from prespec.runner.state import list_sites
    from registry.core.ledger.checkpoints import NoteError, VerifierKey

    try:
        name = VerifierKey.parse(key).name
    except NoteError as error:
        raise InputError(Problem("bad-key", str(error), "Copy it from the registry's ledger page.")) from None
    states = [state for state in list_sites(home) if state.load_config().registry_keys[0].startswith(f"{name}+")]
    if not states:
        raise InputError(Problem("bad-key", f"No cohort here is registered with '{name}'.", "Check the key."))
    for state in states:
        config = state.load_config()
        state.save_config(config.model_copy(update={"registry_keys": [key.strip(), *config.registry_keys]}))
        click.echo(f"{state.cohort_id} trusts the key.")


@command.command("add-public")
@_cohort_argument
@click.argument("cohort", metavar="COHORT_YAML", type=click.Path(path_type=Path))
@_home_option
def add_public_cohort(cohort_id: str, cohort: Path, home: Path) -> None:
    """Use a local copy of the public development cohort COHORT, so that the audit can search for its patients."""
    from prespec.runner.cohort_files import read_deposit
    from prespec.runner.state import list_sites

    if not read_deposit(cohort, b"").load_cohort().spec.public:
        message, hint = "The cohort does not declare `public: true`.", "Only a public cohort can be copied to a site."
        raise InputError(Problem("not-public", message, hint, str(cohort)))
    for state in list_sites(home):
        config = state.load_config()
        paths = config.public_cohorts | {cohort_id: cohort.resolve()}
        state.save_config(config.model_copy(update={"public_cohorts": paths}))
        click.echo(f"Added the public cohort {cohort_id} to the duplicate search of {state.cohort_id}.")


@contextmanager
def _connect_site(state: "SiteState") -> Iterator["SiteConnection"]:
    from prespec.client import Client
    from prespec.runner.connection import SiteConnection

    with state.hold_lock(), Client(state.load_config().server, sends_token=False) as client:
        yield SiteConnection(state, client)


def _approve_in_registry(state: "SiteState", study_id: str, plan_digest: str) -> str:
    """Approve the pending request of `study_id` for the cohort of `state`, if there is a token. Return a message."""
    from prespec.client import Client

    server = state.load_config().server
    if not os.environ.get("PRESPEC_TOKEN"):
        return f"approved on this machine. If you have not done so, also approve it at {server}/studies/{study_id}/."
    with Client(server, needs_token=True) as client:
        study = client.get_json(f"studies/{study_id}/")
        if study["plan_digest"] != plan_digest:
            raise InputError(Problem("stale-digest", "The plan was amended during your review.", "Review it again."))
        for approval in study["approvals"]:
            if (approval["cohort"], approval["state"], approval["voided_at"]) == (state.cohort_id, "pending", None):
                client.post_json(f"approvals/{approval['id']}/approve/")
    return "approved on this machine and in the registry."
