"""One headless Chromium, and two readers: one at a desk with a mouse, one at phone width with a keyboard."""

import os
import shutil
import socket
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest
import uvicorn
from playwright.sync_api import Page, expect, sync_playwright

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# With the cookie `hurry`, the pages' timers are 5 times as fast.
_HURRY = """if (location.host && document.cookie.includes("hurry")) {
  const wait = setTimeout;
  window.setTimeout = (then, ms) => wait(then, ms / 5);
}"""
_MAX_TABS = 200
_CLIPBOARD = ["clipboard-read", "clipboard-write"]

expect.set_options(timeout=60_000)

# A browser sees the same from either database.
scene_on_sqlite = pytest.mark.parametrize("scene", ["sqlite"], indirect=True, scope="session")
bot_on_sqlite = pytest.mark.parametrize("bot", ["sqlite"], indirect=True)


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as one:
        yield one


# Not for the whole session: while Playwright is open, no other test can run an event loop in this thread.
@pytest.fixture(scope="package")
def browser():
    with chromium() as one:
        yield one


@contextmanager
def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None, proxy_headers=False))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def visiting(browser, app, **options):
    with serving(app) as address, browser.new_context(base_url=address, **options) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


@dataclass
class Reader:
    page: Page
    by_keyboard: bool

    def open(self, address):
        response = self.page.goto(address)
        self.check_width()
        return response

    def check_width(self):
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), self.page.url

    def reach(self, target):
        """Give an element the focus: with Tab alone, or by pointing at it."""
        if not self.by_keyboard:
            target.focus()
            return
        element = target.element_handle()
        for _ in range(_MAX_TABS):
            if element.evaluate("element => element === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {target}")

    def press(self, target):
        if self.by_keyboard:
            self.reach(target)
            self.page.keyboard.press("Enter")
        else:
            target.click()

    def follow(self, target):
        """Press a link or a button that leads to another page."""
        with self.page.expect_navigation():
            self.press(target)
        self.check_width()

    def submit(self, field, text):
        self.reach(field)
        self.page.keyboard.press("Control+A")
        self.page.keyboard.type(text)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")
        self.check_width()

    def link(self, name, within="main"):
        return self.page.locator(within).get_by_role("link", name=name, exact=isinstance(name, str))

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.page.locator(selector).all_inner_texts()]


class Site:
    """One server and both readers' tabs, for all tests: a browser context is slow to open."""

    def __init__(self, browser, stack):
        self.app, self.readers, self.complaints = None, [], []
        self.address = stack.enter_context(serving(self))
        for viewport in (DESKTOP, PHONE):
            context = browser.new_context(base_url=self.address, viewport=viewport, permissions=_CLIPBOARD)
            stack.enter_context(context)
            context.set_default_timeout(60_000)
            context.add_init_script(_HURRY)
            context.on("weberror", lambda error: self.complaints.append(error.error.message))
            context.on("console", self._note)
            self.readers.append(Reader(context.new_page(), by_keyboard=viewport is PHONE))

    async def __call__(self, scope, receive, send):
        await self.app(scope, receive, send)

    def _note(self, message):
        if "Content Security Policy" in message.text:
            self.complaints.append(message.text)


@pytest.fixture(scope="package")
def open_site(browser):
    with ExitStack() as stack:
        yield Site(browser, stack)


@pytest.fixture
def readers(open_site):
    """Serve an app, and return both readers of it. No script may fail, and the policy may block nothing."""

    def start(app, *, hurry=False):
        open_site.app = app
        for reader in open_site.readers if hurry else ():
            reader.page.context.add_cookies([{"name": "hurry", "value": "yes", "url": open_site.address}])
        return open_site.readers

    yield start
    for reader in open_site.readers:
        reader.page.goto("about:blank")
        reader.page.context.clear_cookies()
        reader.page.context.set_offline(False)
    complaints, open_site.complaints = open_site.complaints, []
    assert complaints == []
