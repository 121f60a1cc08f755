"""Generator of docs/reference/commands.md from each command's `--help` text."""

import click

from prespec.cli import main

INTRODUCTION = """# Commands

Generated from `prespec COMMAND --help`. The exit status is 0 when the work was done, whatever the verdicts; 1 when a
verification failed; and 2 for bad input. Results go to standard output, and progress and problems to standard error.
"""


def render_page() -> str:
    root = click.Context(main, info_name="prespec", terminal_width=110, **main.context_settings)
    sections = [INTRODUCTION]
    for name in main.list_commands(root):
        command = main.get_command(root, name)
        context = click.Context(command, root, info_name=name)
        sections.append(_render_section(context))
        for subcommand_name, subcommand in getattr(command, "commands", {}).items():
            sections.append(_render_section(click.Context(subcommand, context, info_name=subcommand_name)))
    return "\n".join(sections)


def _render_section(context: click.Context) -> str:
    return f"## {context.command_path}\n\n```text\n{context.get_help()}\n```\n"
