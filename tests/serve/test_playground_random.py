"""Whatever a writer does, and in whatever order, no word that they typed is lost."""

import random
import re
from itertools import count

import pytest
from playwright.sync_api import expect

from tests.serve.playground import BRANCHES, FOCUS_IS_SEEN, SENTENCES

pytestmark = pytest.mark.slow

STEPS = 150
TYPED = re.compile(r"zq\d+x")
FIELDS = "#text, #outline textarea, #edit-text, #edit-arg1, #edit-verb"
STORED = "Object.fromEntries(Object.entries(localStorage).filter(([key]) => /sheet/.test(key)))"
SHOWN = """() => document.querySelector("#sheet").innerText +
    [...document.querySelectorAll("main :is(input, textarea)")].map(({ value }) => value)"""
# Each kind of move, with its weight and the buttons that make it.
MOVES = {
    "write": (
        5,
        "Write the story|Write again|Write \\d+ changed.*|Continue|Try again|Same events.*",
    ),
    "stop": (3, "Stop"),
    "mark": (
        5,
        "(Edit|Keep) (passage|sentence) .*|Done|Move event .*|Add an event|Event . is a .*",
    ),
    "replace": (3, "Rewrite .*|Suggest .*|Release all|Plan only"),
    "turn": (2, r"New story|Open it|\d+ [A-Z].*|Draft.*|Undo deleting .*"),
    "delete": (1, "Delete .*"),
    "type": (10, None),
    "reload": (1, None),
    "wait": (3, None),
}


@pytest.mark.parametrize(("seed", "tab"), [*enumerate([None, None, SENTENCES, BRANCHES])])
def test_no_typed_word_is_ever_lost(writer, seed, tab):
    chance, numbers, page = random.Random(seed), count(), writer.page
    typed, made = set(), []
    writer.open(tab)
    page.locator("#text").fill("Two dinners")

    def on_page():
        return set(TYPED.findall(page.evaluate(SHOWN)))

    def settle():
        writer.relay.free()
        expect(page.locator("#status")).not_to_have_attribute("data-state", "busy")

    for move in chance.choices([*MOVES], [weight for weight, _ in MOVES.values()], k=STEPS):
        before, names = page.evaluate(STORED), MOVES[move][1]
        is_busy = page.locator("#status").get_attribute("data-state") == "busy"
        title = page.locator("#text").input_value()
        own = set(
            TYPED.findall(" ".join(writer.texts(".kept") + writer.values(".kept #edit-text")))
        )
        if names:
            buttons = page.get_by_role("button", name=re.compile(f"^({names})$"), disabled=False)
            if not (found := buttons.count()):
                continue
            if move in ("write", "replace") and not is_busy:
                # The stream stands still at a known place, so the test is the same every time.
                writer.relay.free()
                writer.relay.hold(chance.choice([b"event: plan", b'"number": 2', b"event: done"]))
            buttons.nth(chance.randrange(found)).press("Enter")
            while (
                page.locator("#status[data-state=busy]").count()
                and not writer.relay.holding.is_set()
            ):
                page.wait_for_timeout(50)
            page.wait_for_timeout(50)
            assert page.evaluate(FOCUS_IS_SEEN), made
        elif move == "type":
            field, word = chance.choice(page.locator(FIELDS).all()), f"zq{next(numbers)}x"
            field.press("ControlOrMeta+End")
            page.keyboard.type(f" {word}")
            typed.add(word)
            assert word in on_page()
        else:
            writer.reload() if move == "reload" else settle()
        made.append(move)

        after = page.evaluate(STORED)
        stored = set(TYPED.findall(str(after)))
        if move == "delete":
            [gone] = before.keys() - after.keys()
            typed -= set(TYPED.findall(before[gone])) - stored
        assert typed <= stored, made
        if move in ("write", "stop", "wait", "reload"):
            assert page.locator("#text").input_value() == title and own <= on_page(), made

    settle()
    writer.reload()
    if (more := page.get_by_role("button", name="Show all")).count():
        more.click()
    found = on_page()
    for name in [each.get_attribute("id") for each in page.locator(".version").all()]:
        if (version := page.locator(f"#{name}")).count():
            version.click()
            for edit in page.get_by_role("button", name=re.compile("^Edit sentence")).all():
                edit.press("Enter")
                found |= on_page()
            found |= on_page()
    assert len(typed) > 20 and typed <= found and set(made) == MOVES.keys()
