"""Driving the playground as a writer does."""

import json
import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Page, expect

from tests.serve.relay import Relay, relayed

OPENING = '1. Mia\'s <img src=x onerror=alert(1)> *door* said "$HOME" `id` [a](b) \\n &amp; é!'
TITLE = "Two dinners"
SENTENCES, BRANCHES = "Sentence by sentence", "Branching plot"
AFTER_ONE_PASSAGE = b'"number": 2'
BEFORE_THE_PLAN, AFTER_TWO_SENTENCES = b"event: plan", b'"number": 3'
WIDTH, DESK_WIDTH, PATIENCE = 360, 1280, 60_000
SMALL_TARGETS = """[...document.querySelectorAll("button, a, input, select, textarea, summary")]
    .filter((control) => control.checkVisibility() && !control.closest("[data-state=idle]"))
    .filter((control) => Math.min(control.offsetWidth, control.offsetHeight) < 44)
    .map((control) => control.outerHTML)"""
FOCUS_IS_SEEN = """() => {
    const { top, bottom } = document.activeElement.getBoundingClientRect();
    return document.activeElement !== document.body && bottom > 0 && top < innerHeight;
}"""
# With the server's random seeds, a tiny model would now and then write the same words twice.
COUNTED_SEEDS = """{
    const send = fetch;
    window.fetch = (route, request) => {
        if (!/(plan|story)$/.test(route)) return send(route, request);
        const seed = (sessionStorage.seed = Number(sessionStorage.seed ?? 100) + 1);
        const body = JSON.stringify({ seed, ...JSON.parse(request.body) });
        return send(route, { ...request, body });
    };
}"""


@dataclass
class Playground:
    page: Page
    relay: Relay

    def open(self, tab=SENTENCES):
        self.page.goto(self.relay.url)
        if tab:
            self.page.get_by_role("radio", name=tab).check()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def press(self, *names):
        """Work buttons by keyboard."""
        for name in names:
            self.button(name).press("Enter")
            assert self.page.evaluate(FOCUS_IS_SEEN), name

    def options(self, **values):
        if not self.field("Seed").is_visible():
            self.page.get_by_text("Options").first.click()
        for name, value in values.items():
            self.page.locator(f"#{name}").fill(str(value))

    def ask(self, name):
        """Press a button that makes a request, wait for its end, and return what was asked."""
        with self.page.expect_request("**/v1/*/*") as asked:
            (self.button(name) if isinstance(name, str) else name).press("Enter")
        self.wait()
        assert self.page.evaluate(FOCUS_IS_SEEN), name
        return asked.value.post_data_json

    def wait(self):
        expect(self.page.locator("#status")).not_to_have_attribute("data-state", "busy")
        expect(self.page.get_by_text("Looking for what else")).to_have_count(0)
        assert self.texts("#error, #problem") == [""]

    def compose(self, events, title="", **options):
        self.open(None)
        self.page.locator("#text").fill(title)
        self.field("Event 1").fill("\n".join(events))
        if options:
            self.options(**options)
        self.ask("Write the story")
        return self.passages

    def write(self, text, tab=SENTENCES, button="Write the story", **options):
        self.open(tab)
        self.page.locator("#text").fill(text)
        if options:
            self.options(**options)
        self.ask(button)
        return self.sentences

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def values(self, selector):
        return [field.input_value() for field in self.page.locator(selector).all()]

    @property
    def outline(self):
        return self.values("#outline textarea")

    @property
    def passages(self):
        passages = self.page.locator("#sheet .passage").all()
        return ["\n\n".join(each.locator("p").all_text_contents()) for each in passages]

    @property
    def sentences(self):
        return self.texts("#sheet .sentence")

    @property
    def events(self):
        return [each.partition(" (not written")[0] for each in self.texts("#sheet .event")]

    @property
    def unwritten(self):
        events = enumerate(self.texts("#sheet .event"), start=1)
        return [number for number, each in events if each.endswith(" (not written)")]

    @property
    def versions(self):
        return self.texts("#versions .name")

    def reopen(self, number):
        named = self.page.locator(f"b:text-is('{number}')")
        self.page.locator(".version").filter(has=named).first.press("Enter")
        assert self.page.evaluate(FOCUS_IS_SEEN)

    def reload(self):
        self.page.reload()
        expect(self.page.locator("#form")).to_be_visible()

    def copied(self, name):
        self.press(name)
        expect(self.page.get_by_role("status")).to_contain_text("is copied")
        self.press("Dismiss")
        return self.page.evaluate("navigator.clipboard.readText()")

    def downloaded(self, name):
        with self.page.expect_download() as download:
            self.press(f"Download {name}")
        return Path(download.value.path())

    def curl(self):
        """The answer to the command that the page shows."""
        [command], direct = self.texts("#sheet pre"), os.environ | {"no_proxy": "*"}
        return json.loads(subprocess.check_output(["sh", "-c", command], env=direct))

    def check_layout(self):
        assert self.page.evaluate(SMALL_TARGETS) == []
        assert (
            self.page.evaluate("document.documentElement.scrollWidth")
            <= self.page.viewport_size["width"]
        )


@contextmanager
def playground(browser, url, width=WIDTH):
    """A phone's page, not yet opened. On leaving, it fails on what no page may ever do."""
    expect.set_options(timeout=PATIENCE)
    phone = {"viewport": {"width": width, "height": 740}, "reduced_motion": "reduce"}
    clipboard = ["clipboard-read", "clipboard-write"]
    with relayed(url) as relay, browser.new_context(**phone, permissions=clipboard) as context:
        context.add_init_script(COUNTED_SEEDS)
        page, urls, faults = context.new_page(), [], []
        context.set_default_timeout(PATIENCE)
        context.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
        yield (writer := Playground(page, relay))
        assert not faults
        assert all(url.removeprefix("blob:").startswith(relay.url) for url in urls)
        if page.locator("#page").count():
            assert page.locator("img").count() == 0
            writer.check_layout()
