"""Keeping, rewriting and pinning parts of a story in the playground."""

import pytest
from playwright.sync_api import expect

from tests.serve.playground import AFTER_TWO_SENTENCES, BEFORE_THE_PLAN, OPENING, TITLE

pytestmark = pytest.mark.slow


def type_event(writer, *parts):
    writer.field("Who").focus()
    for words in parts:
        writer.page.keyboard.press("ControlOrMeta+A")
        writer.page.keyboard.type(words)
        writer.page.keyboard.press("Tab")


@pytest.mark.parametrize("planner", ["Flashbacks", "Branches"])
def test_one_sentence_is_rewritten_and_the_others_stay(writer, planner):
    before = writer.write(TITLE, planner)
    writer.ask("Rewrite sentence 3")
    changed = [old != new for old, new in zip(before, writer.sentences, strict=True)]
    assert changed == [False, False, True, False, False]
    assert writer.curl()["stories"][0]["sentences"] == writer.sentences
    expect(writer.button("Rewrite sentence 3")).to_be_focused()


def test_kept_sentences_stay_and_are_marked_until_they_are_released(writer):
    first = writer.write(OPENING, story_temperature=1)
    writer.press("Keep sentence 2", "Keep sentence 4")
    for name in ("Write again", "Write the story"):
        writer.ask(name)
        assert writer.texts(".kept .sentence") == writer.sentences[1::2] == first[1::2]
        assert writer.sentences[2] != first[2]
    expect(writer.button("Rewrite sentence 2")).to_be_disabled()
    writer.press("Keep sentence 2")
    writer.ask("Write again")
    assert writer.sentences[1] != first[1] and writer.texts(".kept .sentence") == [first[3]]

    five = writer.sentences
    for name in ("Continue", "Write again"):
        writer.ask(name)
        assert writer.sentences[:5] == five and len(writer.sentences) == 7
    writer.field("Sentences").fill("4")
    writer.press("Write again")
    expect(writer.field("Sentences")).to_have_accessible_description(
        "Sentence 5 is kept. Ask for at least 5 sentences, or release it."
    )


def test_a_change_to_the_kept_part_is_applied_or_explained(writer):
    first = writer.write("Mia could not open her dor.")
    writer.press("Keep sentence 2", "Keep sentence 3", "Keep sentence 4", "Edit sentence 4")
    type_event(writer, "The cat", "had hidden", "a <b>key</b>")
    writer.press("Release and pin")
    expect(writer.button("Edit sentence 4")).to_be_focused()
    writer.field("Sentence 3 is a flashback").check()
    expect(writer.page.get_by_text("Sentence 3 is kept, so this cannot change it.")).to_be_visible()
    writer.field("Opening sentence").fill("Mia could not open her door.")
    expect(writer.page.get_by_text("This corrects the story")).to_be_visible()
    writer.check_layout()

    assert writer.ask("Write again")["flashbacks"] == []
    assert writer.sentences[:3] == ["Mia could not open her door.", *first[1:3]]
    assert writer.events[3] == "The cat had hidden a <b>key</b>"
    writer.press("Release it")
    assert writer.ask("Write again")["flashbacks"] == [3]


def test_a_writers_own_sentence_is_a_version_and_is_kept(writer):
    first = writer.write(OPENING)
    writer.press("Edit sentence 3")
    writer.field("The sentence").fill("She dropped the key.")
    writer.press("Save")
    own = [*first[:2], "She dropped the key.", *first[3:]]
    assert writer.sentences == writer.curl()["stories"][0]["sentences"] == own
    assert writer.versions == ["2 Sentence 3 edited", "1 New story"]
    writer.ask("Write again")
    assert (writer.sentences[2], writer.events[2]) == (own[2], "She dropped the key")


def test_pins_stay_with_their_story_unless_they_are_brought_along(writer):
    writer.write(OPENING)
    writer.press("Pin event 2", "Keep sentence 3")
    pinned = writer.events[1]
    writer.field("Opening sentence").fill("Bo sang.")
    assert not writer.ask("Write the story").keys() & {"events", "sentences"}
    assert writer.texts("[aria-pressed=true]") == []
    writer.reopen(1)
    writer.field("Opening sentence").fill("Bo sang.")
    writer.press("Bring them along")
    writer.ask("Write the story")
    assert (writer.sentences[0], writer.events[1]) == ("Bo sang.", pinned)


def test_a_pin_made_while_planning_is_not_shown_as_followed(writer):
    writer.write(OPENING)
    pinned = writer.events[1]
    writer.relay.hold(BEFORE_THE_PLAN)
    writer.press("Write again", "Pin event 2")
    writer.relay.release()
    writer.wait()
    assert writer.events[1] != pinned
    assert writer.texts(".pending") == [f"Pinned for next time: {' '.join(pinned.split())}"]
    writer.ask("Rewrite sentence 2")
    assert writer.events[1] == pinned and writer.texts(".pending") == []


def test_typing_is_not_disturbed_by_a_stream_and_escape_cancels_an_edit(writer):
    writer.write(OPENING)
    keyboard, what = writer.page.keyboard, writer.field("What")
    writer.relay.hold(AFTER_TWO_SENTENCES)
    writer.press("Write again")
    expect(writer.page.get_by_role("status")).to_contain_text("sentence 3")
    writer.press("Edit sentence 2")
    keyboard.type("Not this. ")
    keyboard.press("Escape")
    assert writer.texts(".editor, .pending") == [] and writer.button("Stop").is_visible()

    writer.press("Edit sentence 2")
    what.fill("the key")
    for _ in "key":
        keyboard.press("ArrowLeft")
    keyboard.type("little ")
    writer.relay.release()
    keyboard.type("brass ", delay=20)
    writer.wait()
    keyboard.type("door ")
    assert what.input_value() == "the little brass door key"
    writer.check_layout()
    writer.ask("Write again")
    assert writer.events[1].endswith(" the little brass door key")
