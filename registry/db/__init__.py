"""Database triggers and transaction isolation."""
