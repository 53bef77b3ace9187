import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.web import TOKEN


# Not for the session: while it lives, this thread has an event loop, and `asyncio.run` refuses to start.
@pytest.fixture(scope="module")
def browser(chromium):
    """One window for all of a module's tests, since a tab takes half the time of a window. The pages store nothing."""
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        credentials = {"username": "anyone", "password": TOKEN}
        yield launched.new_context(http_credentials=credentials, timezone_id="Asia/Kolkata")


@pytest.fixture
def page(browser):
    """It fails the test if a page throws, opens a dialog, breaks its security policy or asks another host."""
    faults = []
    page = browser.new_page()
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda asked: asked.url.startswith("http://127.0.0.1:") or faults.append(asked.url))
    yield page
    page.goto("about:blank")  # closing the last tab would close the window
    assert faults == []


@pytest.fixture(scope="module")
def brisk():
    """Heartbeats, samples and the overview's figures come several times a second."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("streams.monitoring.watcher._SAMPLE_EVERY", 0.3)
        patch.setattr("streams.monitoring.vitals._BEAT_EVERY", 0.5)
        patch.setattr("streams.web.dashboard._FRESH_FOR", 0.3)
        yield
