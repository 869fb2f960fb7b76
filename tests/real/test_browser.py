import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import served

from hs_hub.serving.app import create_app

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
MARKUP = "🙂 <img src=x onerror=alert(1)> gli immigrati sono tutti parassiti"


def test_the_page_by_keyboard_at_phone_width(bundled):
    with served(create_app(bundled)) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 360, "height": 740}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        expect(page.locator("#texts")).to_be_focused()
        page.keyboard.insert_text(f"Che bella giornata\n{MARKUP}")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_have_text("1 of 2 flagged.", timeout=30_000)
        expect(page.locator("li.hate .text")).to_have_text(MARKUP)
        assert "parassiti" in page.locator("li.hate mark").all_text_contents() and page.locator("img").count() == 0
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
        assert all(url.startswith(address) for url in requests)
