"""The `prespec serve` command."""

import click

from prespec.operations import data_directory
from registry.core.base.errors import InputError

LOOPBACK_HOST = "127.0.0.1"


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 selects any free port.")
@click.option("--host", default=LOOPBACK_HOST, show_default=True, help="For any other host, also set PRESPEC_URL.")
@click.option("--no-demo", is_flag=True, help="Start your own registry even if a demo registry exists.")
def command(port: int, host: str, no_demo: bool) -> None:
    """Run the registry: its site, its API and its workers. Its data are in PRESPEC_HOME.

    After `prespec demo`, it serves the demo registry until you have your own.
    It rejects a public https PRESPEC_URL, which needs gunicorn and separate workers.
    """
    from django.conf import settings

    from prespec.operations import deployment_checks, embedded_server

    if deployment_checks.is_public_https():
        raise InputError(*deployment_checks.find_web_process_problems(runs_workers=True))
    demo_directory = data_directory.find_demo_directory() if host == LOOPBACK_HOST and not no_demo else None
    if demo_directory:
        data_directory.configure_demo_environment(demo_directory)
    with embedded_server.bind_server(host, port) as server:
        embedded_server.start_workers()
        from registry.models import User

        click.echo(f"Serving {settings.SITE_URL}/ from {settings.HOME}. Ctrl-C stops it.")
        if demo_directory:
            click.echo("This is the demo, so put no real data in it. To start your own: prespec serve --no-demo")
        if settings.EMAIL_BACKEND.endswith("console.EmailBackend"):
            click.echo(
                "Email, such as the link that confirms a new account, is printed here. Set EMAIL_URL to send it."
            )
        if not User.objects.filter(is_operator=True).exists():
            click.echo("The registry has no operator yet. Create one with: prespec manage make_operator EMAIL")
        embedded_server.serve_until_stopped(server)
