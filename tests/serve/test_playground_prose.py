"""The playground's first job: prose from an outline."""

import json

import pytest
from playwright.sync_api import expect

from tests.serve.novelist import REFUSED, UNTELLABLE
from tests.serve.playground import (
    AFTER_ONE_PASSAGE,
    BRANCHES,
    DESK_WIDTH,
    FOCUS_IS_SEEN,
    WIDTH,
    playground,
)

pytestmark = pytest.mark.slow

EVENTS = ["Nora finds a <b>fox</b> in a trap", "her father set the trap", "the fox runs home"]
anywhere = pytest.mark.parametrize("writer", [WIDTH, DESK_WIDTH], indirect=True)


def tab_to(writer, name):
    """As a writer without a pointer does. No stop on the way may be out of sight."""
    for _ in range(120):
        writer.page.keyboard.press("Tab")
        label = "e => e.ariaLabel ?? (e.labels?.[0] ?? e).textContent"
        if writer.page.evaluate("document.activeElement !== document.body"):
            assert writer.page.evaluate(FOCUS_IS_SEEN)
            if writer.page.locator(":focus").evaluate(label) == name:
                return
    pytest.fail(f"Tab never reaches {name}")


@anywhere
def test_an_outline_is_typed_reordered_written_and_edited_by_keyboard_alone(writer):
    writer.open(None)
    keyboard = writer.page.keyboard
    tab_to(writer, "Title or premise")
    keyboard.type("The fox")
    tab_to(writer, "Event 1")
    keyboard.type(f"{EVENTS[0]}\n{EVENTS[2]}\n{EVENTS[1]}")
    for name in ("Event 3 is a flashback", "Move event 3 up"):
        tab_to(writer, name)
        keyboard.press("Enter")
    expect(writer.button("Move event 2 up")).to_be_focused()
    tab_to(writer, "Length in words")
    keyboard.type("120")
    asked = writer.ask(writer.page.locator(":focus"))

    assert asked["outline"] == [EVENTS[0], f"Flashback: {EVENTS[1]}", EVENTS[2]]
    assert (asked["text"], asked["words"]) == ("The fox", 120)
    assert all(event in text for event, text in zip(EVENTS, writer.passages, strict=True))
    assert "\n\n".join(writer.passages) == writer.curl()["stories"][0]["text"]
    assert len(writer.texts("#sheet .passage p")) >= 6 and writer.texts("#sheet .passage b") == []
    tab_to(writer, "Edit passage 3")
    keyboard.press("Enter")
    keyboard.press("ControlOrMeta+End")
    keyboard.type("\nThe end of it.")
    keyboard.press("Escape")
    expect(writer.button("Edit passage 3")).to_be_focused()
    assert writer.passages[2].endswith("\n\nThe end of it.")


def test_a_title_alone_gets_an_outline_that_can_be_changed_before_or_after(writer):
    writer.open(None)
    writer.field("Title or premise").fill("The fox")
    writer.ask("Write the story")
    first = writer.outline
    assert len(first) == len(writer.passages) == 5 and writer.versions == ["1 New story"]
    writer.options()
    writer.field("Who suggests the outline").select_option("graph")
    assert writer.ask("Suggest another outline")["planner"] == "graph"
    assert writer.outline != first and writer.passages == []
    writer.reopen(1)
    assert writer.outline == first


def test_a_pasted_list_becomes_events_and_a_removed_one_comes_back(writer):
    writer.open(None)
    writer.field("Event 1").fill(
        "1. Ann wakes\r\n\r\n2) Flashback: Bo left\n- Ann leaves\n* Bo returns"
    )
    assert writer.outline == ["Ann wakes", "Bo left", "Ann leaves", "Bo returns"]
    expect(writer.button("Event 2 is a flashback")).to_have_attribute("aria-pressed", "true")
    writer.button("Remove event 2").dblclick()
    assert writer.outline == ["Ann wakes", "Ann leaves", "Bo returns"]
    writer.press("Undo")
    assert writer.outline[1] == "Bo left"


@anywhere
def test_pointing_at_an_event_shows_its_passage_and_an_untold_one_says_so(writer):
    writer.compose([*EVENTS, "Ann bakes a pie", f"A {UNTELLABLE} flies to the moon"], words=500)
    assert writer.texts(".verdict") == ["", "", "", "", "Not told"]
    last = writer.page.locator(".passages > li").last
    expect(last).to_contain_text("Event 5 does not seem to be told")
    expect(last).not_to_be_in_viewport()
    writer.field("Event 5").hover()
    expect(last).to_have_attribute("data-pointed", "true")
    if writer.page.viewport_size["width"] == WIDTH:
        writer.press("Show passage 5")
    expect(last).to_be_in_viewport()
    assert writer.page.locator(".passages [data-pointed]").count() == 1


def test_one_passage_is_written_again_and_the_writers_own_stays(writer, analepsis, novelist):
    first, own = writer.compose(EVENTS), "Nora *found* it.\n\nIt bit  her"
    writer.press("Edit passage 1")
    writer.field("Passage 1").fill(own)
    writer.press("Done")
    writer.ask("Rewrite passage 2")
    second = writer.passages
    assert second[::2] == [own, first[2]] and second[1] != first[1]
    assert writer.versions == ["2 Passage 2 rewritten", "1 New story"]
    assert writer.copied("Copy text") == "\n\n".join(second)
    revised = analepsis(
        "generate", "x", "--endpoint", novelist.url, "--revise", writer.downloaded("JSON"), "--json"
    )
    assert json.loads(revised.out)["stories"][0]["text"] == "\n\n".join(second)

    writer.ask("Write again")
    assert writer.passages[0] == own and writer.passages[2] != first[2]
    writer.press("Edit passage 1")
    writer.field("Passage 1").fill("Only here.")
    writer.press("Done")
    writer.ask("Rewrite passage 1")
    assert writer.passages[0] != "Only here."
    writer.reopen("Draft")
    assert writer.passages[0] == "Only here."


def test_a_changed_outline_rewrites_only_what_it_touches(writer):
    first = writer.compose(EVENTS)
    writer.press("Move event 3 up", "Add an event")
    writer.page.keyboard.type("a neighbour sings about the long winter")
    writer.field("Event 1").fill("Nora finds a wolf")
    assert writer.texts(".verdict")[0] == "Changed"
    writer.ask("Write 2 changed events")
    wolf, home, trap, song = writer.passages
    assert (trap, home) == tuple(first[1:]) and "wolf" in wolf and "sings" in song


@pytest.mark.parametrize("end", ["stop", "finish", "reload"])
def test_what_is_typed_while_prose_is_written_stays(writer, end):
    first = writer.compose(EVENTS)
    writer.relay.hold(AFTER_ONE_PASSAGE)
    writer.press("Write again")
    expect(writer.page.get_by_role("status")).to_have_text("Writing event 2 of 3…")
    writer.press("Edit passage 3")
    writer.field("Passage 3").fill("My own end.")
    writer.press("Done")
    writer.field("Event 2").fill("her uncle set it")
    writer.relay.wait_until_held()
    if end == "stop":
        writer.press("Stop")
        assert writer.passages[:2] == first[:2]
        writer.ask("Try again")
    elif end == "finish":
        writer.relay.release()
        writer.wait()
        assert writer.passages[1] != first[1] and writer.texts(".verdict")[1] == "Changed"
    else:
        writer.reload()
    assert (writer.passages[2], writer.outline[1]) == ("My own end.", "her uncle set it")


def test_a_link_gives_the_same_prose_and_a_failure_keeps_what_was_written(writer, browser, server):
    writer.compose(EVENTS, "The fox", system="Be grim.")
    writer.ask("Rewrite passage 2")
    fragment = writer.copied("Copy link").partition("#")[2]
    with playground(browser, server.url) as reader:
        reader.page.goto(f"{reader.relay.url}#{fragment}")
        expect(reader.page.locator("#versions .name")).to_have_text(["1 From a link"])
        assert (reader.outline, reader.passages) == (EVENTS, writer.passages)
    writer.field("Event 3").fill(f"It is {REFUSED}")
    writer.press("Write again")
    expect(writer.page.locator("#error")).to_contain_text("failed")
    assert EVENTS[1] in writer.passages[1] and writer.texts(".verdict")[2] == "Not told"


def test_a_chain_of_events_goes_to_the_writer_of_prose(writer):
    writer.write("Two dinners", BRANCHES, "Plan only", length=3)
    assert len(writer.ask("Write it as prose")["outline"]) == len(writer.passages) == 3
    assert writer.texts("#sheet h2") == ["Two dinners"]


def test_keeping_new_words_that_cover_typed_ones_loses_neither(writer):
    writer.compose(EVENTS)
    writer.press("Edit passage 1")
    writer.field("Passage 1").fill("Only here.")
    writer.press("Done", "Release all")
    writer.relay.hold(AFTER_ONE_PASSAGE)
    writer.press("Write again")
    writer.relay.wait_until_held()
    expect(writer.page.locator("#sheet .passage").first).to_contain_text("come true")
    writer.press("Keep passage 1", "Stop")
    writer.relay.release()
    assert "Only here." in writer.page.evaluate("JSON.stringify(localStorage)")
    assert "come true" in writer.passages[0]


def test_a_changed_event_stays_marked_while_another_is_rewritten(writer):
    writer.compose(EVENTS)
    writer.field("Event 1").fill("Аня находит 3 ключа")
    writer.ask("Rewrite passage 3")
    assert writer.texts(".verdict")[0] == "Changed"


def test_a_removed_event_returns_to_its_outline_from_any_tab(writer):
    writer.compose(EVENTS)
    writer.press("Remove event 2")
    writer.page.get_by_role("radio", name=BRANCHES).check()
    writer.press("Undo")
    assert writer.outline == EVENTS


def test_a_title_alone_asks_any_chat_model_for_a_story(writer):
    writer.open(None)
    writer.page.locator("#text").fill("The fox")
    writer.options(temperature=1.5)
    asked = writer.ask("Write the story")
    assert (asked["words"], asked["story_temperature"]) == (200, 0.6)
