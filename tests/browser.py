"""A built report in headless Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

WIDTHS = (375, 1280)
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def tab():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the browser tests need chromium on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=found, args=_QUIET) as chromium:
        yield chromium.new_page()


def too_wide(page, folder):
    """Each page that is wider than a window, with every folded part of it opened."""
    found, paths = [], sorted(folder.rglob("*.html"))
    assert paths
    for path in paths:
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": 800})
            if (needed := page.evaluate("document.documentElement.scrollWidth")) > width:
                found.append((str(path.relative_to(folder)), width, needed))
    return found
