from html.parser import HTMLParser

from django.template.loader import render_to_string

from audits.core.report.build import build_report
from tests.audits.core.report import result_factories


class ParsedPage(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(render_to_string("report/body.html", {"report": report}))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def list_printed_strings(value, key=""):
    """Return every string of the document model `value` that is printed verbatim.

    `key` is the name of the field that holds `value`.
    """
    if isinstance(value, dict):
        return [text for name, child in value.items() for text in list_printed_strings(child, name)]
    if isinstance(value, list) and key != "charts":
        return [text for child in value for text in list_printed_strings(child, key)]
    return [value] if isinstance(value, str) and key not in ("kind", "key", "tone", "wanted") else []


def test_html_contains_all_report_text():
    report = build_report(result_factories.get_trial_results())
    text = "".join(ParsedPage(report).text.split())
    expected_strings = list_printed_strings(report.model_dump(include={"warnings", "summary", "sections"}))

    assert [
        expected_string for expected_string in expected_strings if "".join(expected_string.split()) not in text
    ] == []


def test_html_escapes_markup_and_has_id_for_every_anchor():
    report = build_report(result_factories.get_crowded_results())
    page = ParsedPage(report)
    ids = [value for name, value in page.attributes if name == "id"]

    assert "<b>R&D</b>" in page.text
    assert not page.tags & {"b", "style", "script"}
    assert all(name != "style" for name, _ in page.attributes)
    assert len(set(ids)) == len(ids)
    assert report.list_anchors().keys() <= set(ids)
