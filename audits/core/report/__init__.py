"""The validation report: one document model, rendered as PDF, HTML and JSON."""
