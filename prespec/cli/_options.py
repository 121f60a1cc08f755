"""Options that several commands share."""

from typing import Any

import click

from registry.core.base.ids import find_id

server_option = click.option(
    "--server",
    envvar="PRESPEC_SERVER",
    default="http://127.0.0.1:8000",
    show_default=True,
    show_envvar=True,
    metavar="URL",
    help="The registry. The API token comes from PRESPEC_TOKEN.",
)


class RegistryId(click.ParamType):  # type: ignore[type-arg] # not generic in every supported release
    name = "id"

    def __init__(self, *prefixes: str) -> None:
        self.prefixes = prefixes

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not (registry_id := find_id(value, *self.prefixes)):
            self.fail(f"'{value}' is not an id such as {self.prefixes[0]}-7K2MD-9XQ4A.", param, ctx)
        return registry_id
