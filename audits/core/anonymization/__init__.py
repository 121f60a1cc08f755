"""The view of a study that an anonymous review link gives."""
