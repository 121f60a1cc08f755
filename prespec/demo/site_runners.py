"""Real runner processes for the demo's multi-site study, which reach the demo's registry over loopback."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings

from prespec.operations.embedded_server import serve_on_loopback
from prespec.runner.state import SiteState
from registry.actions.tokens import create_token, revoke_token
from registry.core.base.errors import InputError, Problem
from registry.core.base.files import DiskFile
from registry.core.specs.loader import load_spec
from registry.core.specs.plan import PLAN_FILE_NAME, Plan
from registry.models import SiteTask, User

_COMMAND = (sys.executable, "-P", "-c", "from prespec.cli import main; main()", "runner")


@dataclass
class DemoSite:
    """One simulated hospital, whose runner keeps its records in `home`."""

    spec_path: Path
    home: Path
    server: str
    token: str
    process: "subprocess.Popen[bytes] | None" = None

    def register_cohort(self) -> str:
        """Return the id of the site's cohort, registering it unless an earlier run of the demo did."""
        if not (config_path := next(self.home.glob("CO-*/site.json"), None)):
            return self.run_command("register", str(self.spec_path)).strip()
        # Each run has its own port, and its own temporary copy of the files.
        state = SiteState(config_path.parent)
        state.save_config(state.load_config().model_copy(update={"server": self.server, "spec_path": self.spec_path}))
        return state.cohort_id

    def run_command(self, *arguments: str) -> str:
        command, environment = [*_COMMAND, *arguments], self._build_environment()
        result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)  # noqa: S603
        if result.returncode:
            raise InputError(Problem("demo-site", f"A site's runner failed: {result.stderr}"))
        return result.stdout

    def start_runner(self) -> None:
        with (self.home / "runner.log").open("ab") as log:
            command = [*_COMMAND, "start", "--interval", "2"]
            self.process = subprocess.Popen(command, env=self._build_environment(), stderr=log)  # noqa: S603

    def require_running(self) -> None:
        """Raise InputError if the runner has exited or refused a task, so that the demo does not hang."""
        if self.process and (self.process.poll() is not None or SiteTask.objects.exclude(refusal="").exists()):
            message, hint = "A site's runner has stopped answering.", f"Read the logs in {self.home.parent}."
            raise InputError(Problem("demo-site", message, hint))

    def stop_runner(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def _build_environment(self) -> dict[str, str]:
        variables = {"PRESPEC_SERVER": self.server, "PRESPEC_TOKEN": self.token, "PRESPEC_RUNNER_HOME": str(self.home)}
        return os.environ | variables | {"no_proxy": "127.0.0.1"}


@contextmanager
def run_sites(study_directory: Path, custodian: User) -> Iterator[dict[Path, DemoSite]]:
    """Yield a site for each cohort in `study_directory`, by its path. They use a temporary token of `custodian`."""
    plan = load_spec(Plan, DiskFile(study_directory / PLAN_FILE_NAME))
    with serve_on_loopback() as server, ExitStack() as cleanup:
        token, secret = create_token(actor=custodian, name=f"Demo sites {secrets.token_hex(4)}")
        cleanup.callback(revoke_token, actor=custodian, token=token)
        sites = [
            DemoSite(study_directory / path, settings.HOME / "sites" / str(number), server, secret)
            for number, path in enumerate(plan.cohorts, 1)
        ]
        for site in sites:
            cleanup.callback(site.stop_runner)
        yield {site.spec_path: site for site in sites}
