"""Scaffolding of a study's three YAML files from the tables in a directory.

The role of each file and column is inferred, because a wrong inference is easy to notice. Values that could silently
invert a result are left as placeholders: the event status, the time unit, an unclear follow-up column, the value of a
failed measurement and the success criterion.
"""
