"""Rendering of the document model: Platypus for PDF pages, `reportlab.graphics` for charts, python-docx for DOCX."""

from reportlab import rl_config

# reportlab.graphics reads this on import, so only this package imports it. Validating each attribute is slow.
rl_config.shapeChecking = 0
# ASCII85 encoding only makes a PDF's compressed streams 25% larger.
rl_config.useA85 = 0
