"""The registry's HTML views."""
