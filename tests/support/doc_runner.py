"""Extraction and execution of the shell blocks in the user guides."""

import os
import re
import subprocess
import sys
from pathlib import Path

GUIDES_DIRECTORY = Path(__file__).resolve().parents[2] / "docs" / "guides"


def extract_shell_blocks(guide):
    """Return the `sh` code blocks of the file `guide`, in order."""
    return re.findall(
        r"^```sh\n(.*?)^```", (GUIDES_DIRECTORY / guide).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def run_shell_block(block, directory, **variables):
    """Run `block` with bash in `directory`, assert that every command succeeds, and return its stdout.

    `variables` are added to its environment.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PRESPEC_", "DJANGO_"))}
    environment |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", **variables}
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", block],
        cwd=directory,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, f"{block}\n{result.stdout}\n{result.stderr}"
    return result.stdout
