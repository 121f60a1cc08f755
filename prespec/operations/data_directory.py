"""Selection of the data directory. A demo always has a separate one, since ledger entries cannot be deleted."""

import os
from contextlib import suppress
from pathlib import Path

_SERVICE_VARIABLE_PREFIXES = ("PRESPEC_", "DATABASE_URL", "REDIS_URL", "CELERY_", "EMAIL_URL", "ORCID_")
_REGISTRY_VARIABLES = ("DATABASE_URL", "PRESPEC_KEYS", "PRESPEC_URL")


def get_data_directory() -> Path:
    return Path(os.environ.get("PRESPEC_HOME") or "~/.local/share/prespec").expanduser().resolve()


def choose_demo_directory(output_directory: Path) -> Path:
    """Return the demo's data directory: in PRESPEC_HOME if set and unused, otherwise in `output_directory`."""
    path_in_output, default_demo_directory = output_directory.resolve() / ".registry", get_data_directory() / "demo"
    if _has_registry():
        return path_in_output
    if os.environ.get("PRESPEC_HOME"):
        return default_demo_directory
    # Only `prespec serve` needs the link, so a read-only data directory is not an error.
    with suppress(OSError):
        default_demo_directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        default_demo_directory.unlink(missing_ok=True)
        default_demo_directory.symlink_to(path_in_output)
    return path_in_output


def find_demo_directory() -> Path | None:
    """Return the latest demo's data directory, or None if there is no demo or the user has a registry."""
    default_demo_directory = get_data_directory() / "demo"
    return default_demo_directory if os.path.isdir(default_demo_directory) and not _has_registry() else None  # noqa: PTH112


def configure_demo_environment(data_directory: Path) -> None:
    """Set PRESPEC_HOME to `data_directory`, and unset variables that could select a real database, broker or bucket."""
    for name in [name for name in os.environ if name.startswith(_SERVICE_VARIABLE_PREFIXES)]:
        del os.environ[name]
    os.environ.update(PRESPEC_HOME=str(data_directory), PRESPEC_DEMO="true")


def _has_registry() -> bool:
    # Unlike Path.exists, this does not raise for an unreadable directory.
    has_ledger = os.path.exists(get_data_directory() / "keys" / "ledger.key")  # noqa: PTH110
    return has_ledger or any(map(os.environ.get, _REGISTRY_VARIABLES))
