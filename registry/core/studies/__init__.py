"""A study's inputs, lifecycle and submission."""
