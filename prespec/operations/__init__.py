"""Running a registry: the embedded server, backups, integrity checks, monitoring and logs."""
