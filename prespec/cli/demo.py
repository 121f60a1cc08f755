"""The `prespec demo` command."""

from contextlib import nullcontext
from pathlib import Path

import click

from prespec.operations import data_directory


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="prespec-demo",
    show_default=True,
    help="Where to write each study's files and report.",
)
@click.option("--serve/--no-serve", default=True, help="Whether to serve the site afterwards.")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 8000, or any free port if that is in use.")
def command(out: Path, serve: bool, port: int | None) -> None:
    """Run the example studies in a separate demo registry, then serve it."""
    from django.conf import settings

    from prespec.operations import embedded_server

    data_directory.configure_demo_environment(data_directory.choose_demo_directory(out))
    ports = (8000, 0) if port is None else (port,)
    with embedded_server.bind_server("127.0.0.1", *ports) if serve else nullcontext() as server:
        embedded_server.start_workers()
        from prespec import demo

        # Discard the examples' email, then restore the backend so that sign-up confirmation links are printed.
        original_backend, settings.EMAIL_BACKEND = (
            settings.EMAIL_BACKEND,
            "django.core.mail.backends.dummy.EmailBackend",
        )
        demo.run_demo(out)
        settings.EMAIL_BACKEND = original_backend
        if server:
            click.echo(f"\nServing {settings.SITE_URL}/studies/. Ctrl-C stops it.")
            embedded_server.serve_until_stopped(server)
