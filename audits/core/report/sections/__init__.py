"""The sections of a validation report, one module per section."""
