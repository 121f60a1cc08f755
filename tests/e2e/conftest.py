import shutil
import threading

import pytest
from django.db import connections

CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture
def site(live_server, transactional_db, settings):
    """Return the URL of a live server. Its jobs stay queued until `run_pending_jobs` is called."""
    settings.SITE_URL = live_server.url
    return live_server.url


@pytest.fixture
def worker(site):
    """Run queued jobs in a background thread, for a client that polls for them."""
    from tests.support import factories

    stop_event = threading.Event()

    def poll_jobs():
        while not stop_event.wait(0.05):
            factories.run_pending_jobs()
        connections.close_all()

    thread = threading.Thread(target=poll_jobs)
    thread.start()
    yield
    stop_event.set()
    thread.join()


@pytest.fixture
def browser_factory(site, monkeypatch):
    """Yield a factory of isolated browser sessions: `browser_factory()`, or `browser_factory(user)` to be signed in."""
    from playwright.sync_api import sync_playwright

    from tests.support.browser import DESKTOP_VIEWPORT, BrowserSession

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    # Playwright keeps an event loop running in this thread, though nothing here is asynchronous.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        yield lambda user=None: BrowserSession(browser.new_context(base_url=site, viewport=DESKTOP_VIEWPORT), user)
        browser.close()
        connections.close_all()
