"""Backup and restore of the database, vault and keys, in a format that is portable between SQLite and PostgreSQL."""
