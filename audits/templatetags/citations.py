"""A study's citation, for its page."""

from django import template

from audits.queries.citations import build_study_citation

register = template.Library()
register.simple_tag(build_study_citation, name="citation")
