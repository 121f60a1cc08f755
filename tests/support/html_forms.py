"""Submission of the forms in a rendered page, with the fields that a browser would send."""

import html
from dataclasses import dataclass, field
from html.parser import HTMLParser

from django.utils.html import strip_tags


@dataclass
class HtmlForm:
    client: object
    action: str
    data: dict = field(default_factory=dict)
    buttons: list = field(default_factory=list)
    """The attributes of each submit button."""

    def submit(self, values=None, *, follow=True):
        """POST the form with `values` in place of its own. A callable value is called, to provide new file objects.

        Redirects are followed if `follow` is true.
        """
        values = {name: value() if callable(value) else value for name, value in (values or {}).items()}
        return self.client.post(self.action, self.data | values, follow=follow)


class _FormParser(HTMLParser):
    def __init__(self, client, page_path):
        super().__init__()
        self.client, self.page_path = client, page_path
        self.forms, self.form, self.select_name, self.textarea_name = [], None, None, None

    def handle_starttag(self, tag, attribute_pairs):
        attributes = dict(attribute_pairs)
        if tag == "form" and attributes.get("method") == "post":
            self.form = HtmlForm(self.client, (attributes.get("action") or "").partition("#")[0] or self.page_path)
            self.forms.append(self.form)
        elif self.form:
            self._add_control(tag, attributes)

    def _add_control(self, tag, attributes):
        name, input_type = attributes.get("name"), attributes.get("type")
        if tag == "button":
            self.form.buttons.append(attributes)
        elif tag == "select":
            self.select_name = name
        elif tag == "option" and ("selected" in attributes or self.select_name not in self.form.data):
            self.form.data[self.select_name] = attributes["value"]
        elif tag == "textarea":
            self.textarea_name, self.form.data[name] = name, ""
        elif tag == "input" and input_type in ("checkbox", "radio"):
            if "checked" in attributes:
                self.form.data.setdefault(name, []).append(attributes.get("value", "on"))
        elif tag == "input" and input_type != "file":
            self.form.data[name] = attributes.get("value", "")

    def handle_data(self, text):
        if self.textarea_name:
            self.form.data[self.textarea_name] += text.removeprefix("\n")

    def handle_endtag(self, tag):
        self.textarea_name = None
        if tag == "form":
            self.form = None


def find_form(page, action=None):
    """Return the first POST form in the response `page` that submits to `action`, by default the page's own path."""
    parser = _FormParser(page.client, page.request["PATH_INFO"])
    parser.feed(page.text)
    return next(form for form in parser.forms if form.action == (action or parser.page_path))


def open_form(client, page_url, action=None):
    page = client.get(page_url)
    assert page.status_code == 200
    return find_form(page, action)


def get_page_text(page):
    return " ".join(html.unescape(strip_tags(page.text)).split())
