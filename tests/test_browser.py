"""The two pages, in Chromium."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import served
from tiny import CALM, HATE, corpus, read_csv, write_csv

from hs_hub.serving.app import create_app

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
expect.set_options(timeout=30_000)
MARKUP = "🙂 <img src=x onerror=alert(1)> casa odio schifo"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def address(clf):
    with served(create_app(clf)) as address:
        yield address


@contextmanager
def opened(browser, address, locale="en-GB"):
    """A page at phone width, which must fit it, raise no error and ask no other host."""
    with browser.new_context(viewport={"width": 360, "height": 740}, locale=locale) as context:
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        yield page
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
        assert all(url.startswith(address) for url in requests) and not errors and page.locator("img").count() == 0


@contextmanager
def reviewing(scored, model):
    command = [sys.executable, "-m", "hs_hub", "review", scored, "--no-browser", "--model", model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process, next(line.split()[-1] for line in process.stdout if line.startswith("Listening"))
        finally:
            process.kill()


def check(page, text, *, lines=True):
    page.locator("#lines").set_checked(lines)
    page.fill("#texts", text)
    page.click("#check")


def test_a_comment_of_several_paragraphs_is_judged_whole_by_keyboard(browser, address):
    with opened(browser, address) as page:
        expect(page.locator("#texts")).to_be_focused()
        page.keyboard.insert_text(f"{CALM}\n\n{HATE}")
        page.keyboard.press("Control+Enter")
        expect(page.locator("#status")).to_have_text(
            "Checked: 1. Hate: 1. Doubtful: 0. The 2 lines were read as one comment."
        )
        expect(page.locator("#legend")).to_contain_text("Marked words")


def test_lines_come_worst_first_in_italian_and_stay_text(browser, address):
    with opened(browser, address, "it-IT") as page:
        check(page, f"{CALM}\n12345\n{MARKUP}")
        expect(page.locator("#status")).to_contain_text("Controllati: 3. Odio: 1.")
        expect(page.locator(".verdict")).to_have_text(["Odio", "Non è odio", "Nessuna parola da controllare"])
        expect(page.locator("li.flagged .text")).to_have_text(MARKUP)
        marked = set(page.locator("li mark").all_text_contents())
        assert marked & {"odio", "schifo"} and page.locator("li.passed mark").count() == 0
        assert "%" not in page.locator("li.wordless").text_content()


def test_a_line_that_is_too_long_stops_no_other(browser, address):
    with opened(browser, address) as page:
        check(page, f"{CALM}\n{'casa ' * 20_001}\n{HATE}")
        expect(page.locator("#problem")).to_contain_text("Lines not checked: 2. It is too long")
        expect(page.locator("#status")).to_contain_text("Checked: 2. Hate: 1.")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda page, route: route.abort(), "does not answer"),
        (lambda page, route: route.fulfill(status=502, body="<html>Bad Gateway</html>"), "gave error 502"),
        (lambda page, route: route.fulfill(status=429, json={"error": "wait"}), "is busy"),
        (lambda page, route: page.clock.fast_forward(61_000), "took too long"),
    ],
)
def test_a_failure_names_its_cause_and_the_lines_left_unchecked(browser, address, fault, message):
    with opened(browser, address) as page:
        page.clock.install()
        page.route(
            "**/explain", lambda route: fault(page, route) if CALM in route.request.post_data else route.fallback()
        )
        check(page, f"{HATE}\n{CALM}\n{HATE}\n\n{HATE}")
        expect(page.locator("#problem")).to_contain_text("Lines not checked: 2–3, 5.")
        assert message in page.locator("#problem").text_content() and page.locator("li.unscored").count() == 3


def test_a_wrong_key_is_named_and_the_right_one_works(browser, clf):
    with served(create_app(clf, "segreto")) as address, opened(browser, address) as page:
        page.fill("#key", "sbagliata")
        check(page, HATE, lines=False)
        expect(page.locator("#problem")).to_have_text("The comment was not checked. The API key is missing or wrong.")
        page.fill("#key", "segreto")
        page.click("#check")
        expect(page.locator("#status")).to_contain_text("Hate: 1.")
        expect(page.locator("#problem")).to_be_hidden()


def test_the_round_of_score_review_adapt_and_score_again(browser, cli, run, tmp_path):
    # This desk calls all talk of cats hate.
    texts = list(dict.fromkeys(row["text"] for row in corpus(70, seed=3)))
    rows = [{"id": number, "text": text, "autore": "<img src=x>"} for number, text in enumerate(texts)]
    comments, scored = write_csv(tmp_path / "comments.csv", rows), tmp_path / "scored.csv"
    cli("score", comments, "--model", run, "-o", scored)
    before, decisions = scored.read_bytes(), tmp_path / "scored-decisions.csv"

    def policy(text):
        return "hate" if {"odio", "schifo", "feccia", "gatto"} & set(text.split()) else "not_hate"

    with reviewing(scored, run) as (process, address), opened(browser, address) as page:
        expect(page.locator("li.current.flagged mark").first).to_be_visible()
        expect(page.locator("li.current dd").last).to_have_text("<img src=x>")
        for key in "22zz":  # typed faster than they are saved
            page.keyboard.press(key)
        for done in range(len(texts)):
            expect(page.locator("li").nth(done)).to_contain_class("current")
            page.keyboard.press("1" if policy(page.locator("li .text").nth(done).text_content()) == "hate" else "2")
            expect(page.locator("#status")).to_contain_text(f"Decided: {done + 1}.")
        process.kill()
        page.keyboard.press("z")
        expect(page.locator("#problem")).to_contain_text("was not saved. The server does not answer")
    assert {row["text"]: row["label"] for row in read_csv(decisions)} == {text: policy(text) for text in texts}
    assert scored.read_bytes() == before

    with reviewing(scored, run) as (_, address), opened(browser, address, "it") as page:
        expect(page.locator("#nothing")).to_have_text("Qui non ci sono commenti.")
        page.select_option("#show", "decided")
        page.locator("h1").click()
        page.keyboard.type("/GATTO")
        expect(page.locator("li")).to_have_count(sum("gatto" in text for text in texts))
        assert set(page.locator("[aria-pressed=true]").all_text_contents()) == {"È odio"}

    cli("adapt", decisions, "--model", run, "-o", tmp_path / "ours")
    cli("score", comments, "--model", tmp_path / "ours", "-o", tmp_path / "again.csv")
    right = [
        [row["hate_label"] == policy(row["text"]) for row in read_csv(file)]
        for file in (scored, tmp_path / "again.csv")
    ]
    assert sum(right[0]) < 0.9 * len(texts) and sum(right[1]) >= 0.95 * len(texts)
