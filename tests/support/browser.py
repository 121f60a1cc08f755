"""A Playwright browser session. Set SCREENSHOTS to a directory to save the documentation's screenshots there."""

import io
import os
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from django.conf import settings
from PIL import Image

from tests.support import clients

DESKTOP_VIEWPORT, PHONE_VIEWPORT = {"width": 1000, "height": 760}, {"width": 360, "height": 760}


class BrowserSession:
    def __init__(self, context, user=None):
        if user:
            session = clients.make_session_client(user).cookies[settings.SESSION_COOKIE_NAME]
            context.add_cookies([{"name": session.key, "value": session.value, "url": settings.SITE_URL}])
        self.page = context.new_page()
        self.console_errors = []
        self.page.on("console", self._record_csp_violation)
        self.page.on("pageerror", self.console_errors.append)

    def _record_csp_violation(self, message):
        if "Content Security Policy" in message.text:
            self.console_errors.append(message.text)

    def open_url(self, url):
        self.page.goto(url)

    def click(self, name):
        """Click the first link or button called `name`, preferring one in the `main` element."""
        links, buttons = (self.page.get_by_role(role, name=name, exact=True) for role in ("link", "button"))
        main_controls = self.page.locator("main").locator(links.or_(buttons))
        (main_controls if main_controls.count() else links.or_(buttons)).first.click()
        self.page.wait_for_load_state()

    def get_field(self, label):
        return self.page.get_by_label(label, exact=True)

    @property
    def text(self):
        return " ".join(self.page.locator("main").inner_text().split())

    def assert_no_page_errors(self):
        """Assert that there is no serious accessibility violation, console error or horizontal overflow on a phone."""
        self.page.set_viewport_size(PHONE_VIEWPORT)
        violations = Axe().run(self.page).response["violations"]
        width = self.page.evaluate("document.documentElement.scrollWidth")
        self.page.set_viewport_size(DESKTOP_VIEWPORT)
        serious_violations = [
            (violation["id"], [node["html"] for node in violation["nodes"][:3]])
            for violation in violations
            if violation["impact"] in ("serious", "critical")
        ]
        assert not serious_violations, self.page.url
        assert not self.console_errors, self.page.url
        assert width <= PHONE_VIEWPORT["width"], self.page.url

    def save_screenshot(self, name, size=DESKTOP_VIEWPORT):
        if directory := os.environ.get("SCREENSHOTS"):
            self.page.set_viewport_size(size)
            image = Image.open(io.BytesIO(self.page.screenshot())).convert("RGB")
            image.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
                Path(directory) / f"{name}.png", optimize=True
            )
            self.page.set_viewport_size(DESKTOP_VIEWPORT)
