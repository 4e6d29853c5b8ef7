"""Keeping, rewriting and pinning parts of a story in the playground."""

import pytest
from playwright.sync_api import expect

from tests.serve.playground import (
    AFTER_TWO_SENTENCES,
    BEFORE_THE_PLAN,
    BRANCHES,
    OPENING,
    SENTENCES,
    TITLE,
)

pytestmark = pytest.mark.slow


def type_event(writer, *parts):
    writer.field("Who").focus()
    for words in parts:
        writer.page.keyboard.press("ControlOrMeta+A")
        writer.page.keyboard.type(words)
        writer.page.keyboard.press("Tab")


@pytest.mark.parametrize("planner", [SENTENCES, BRANCHES])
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
    writer.press("Keep sentence 2")
    writer.ask("Write again")
    assert writer.sentences[1] != first[1] and writer.texts(".kept .sentence") == [first[3]]

    five = writer.sentences
    writer.ask("Continue")
    assert writer.sentences[:5] == five and len(writer.sentences) == 7
    assert writer.values("#length") == ["7"] and writer.texts(".kept .sentence") == [first[3]]
    writer.field("Sentences").fill("3")
    writer.press("Write again")
    expect(writer.field("Sentences")).to_have_accessible_description(
        "Sentence 4 is kept. Ask for at least 4 sentences, or release it."
    )


def test_a_stopped_continue_leaves_the_story_as_it_was(writer):
    story = writer.write(OPENING)
    writer.relay.hold(b'"number": 7')
    writer.press("Continue")
    expect(writer.page.get_by_role("status")).to_contain_text("sentence 7")
    writer.relay.wait_until_held()
    writer.press("Stop")
    assert (writer.sentences, writer.texts(".kept"), writer.values("#length")) == (story, [], [""])


def test_a_change_to_the_kept_part_is_applied_or_explained(writer):
    first = writer.write("Mia could not open her dor.")
    writer.press("Keep sentence 2", "Keep sentence 3", "Edit sentence 4")
    type_event(writer, "The cat", "had hidden", "a <b>key</b>")
    writer.press("Done")
    expect(writer.button("Edit sentence 4")).to_be_focused()
    writer.field("Sentence 3 is a flashback").check()
    expect(writer.page.get_by_text("Sentence 3 is kept, so this cannot change it.")).to_be_visible()
    writer.field("Opening sentence").fill("Mia could not open her door.")
    writer.check_layout()

    assert writer.ask("Write again")["flashbacks"] == []
    assert writer.sentences[:3] == ["Mia could not open her door.", *first[1:3]]
    assert writer.events[3] == "The cat had hidden a <b>key</b>"
    writer.press("Release it")
    assert writer.ask("Write again")["flashbacks"] == [3]


def test_a_writers_own_sentence_is_saved_and_kept(writer):
    first = writer.write(OPENING)
    writer.press("Edit sentence 3")
    writer.field("The sentence").fill("She dropped the key.")
    writer.reload()
    own = [*first[:2], "She dropped the key.", *first[3:]]
    assert writer.sentences == writer.curl()["stories"][0]["sentences"] == own
    assert writer.versions == ["Draft from version 1", "1 New story"]
    writer.ask("Write again")
    assert (writer.sentences[2], writer.events[2]) == (own[2], "She dropped the key")
    assert writer.versions == ["2 Written again", "1 New story"]


def test_a_new_story_leaves_the_marks_with_the_old_one(writer):
    writer.write(OPENING)
    writer.press("Pin event 2", "Keep sentence 3", "New story")
    writer.page.keyboard.type("Bo sang.")
    assert not writer.ask("Write the story").keys() & {"events", "sentences"}
    assert writer.texts("[aria-pressed=true]") == []
    writer.reopen("Draft")
    assert len(writer.texts("[aria-pressed=true]")) == 2


def test_in_a_long_story_each_row_has_its_event_and_a_pin_that_was_not_met_says_so(writer):
    writer.write(OPENING, length=12)
    writer.press("Edit sentence 11")
    type_event(writer, "Zed", "juggled", "quinces")
    writer.press("Done")
    assert writer.texts("[aria-pressed=true]") == ["Pin not met"]
    assert writer.ask("Write again")["events"][10]["verb"] == "juggled"
    [story] = writer.curl()["stories"]
    assert writer.events == [" ".join(event.values()) for event in story["events"]]
    assert (writer.sentences, writer.unwritten) == (story["sentences"], story["unwritten"])
    assert 11 in writer.unwritten and writer.texts("[aria-pressed=true]") == ["Pin not met"]


def test_a_pin_made_while_planning_stays_with_its_sentence(writer):
    story, events = writer.write(OPENING), writer.events
    writer.relay.hold(BEFORE_THE_PLAN)
    writer.press("Write again", "Pin event 2")
    writer.relay.release()
    writer.wait()
    assert (writer.sentences[1], writer.events[1]) == (story[1], events[1])
    assert writer.events[2] != events[2]


def test_try_again_after_stop_spares_what_was_kept_and_typed_meanwhile(writer):
    writer.write(OPENING, story_temperature=1)
    writer.relay.hold(AFTER_TWO_SENTENCES)
    writer.press("Write again")
    expect(writer.page.get_by_role("status")).to_contain_text("sentence 3")
    kept = writer.sentences[1]
    writer.press("Keep sentence 2", "Edit sentence 4")
    writer.page.keyboard.type("Mine alone.")
    writer.relay.wait_until_held()
    writer.press("Stop")
    assert writer.sentences[1::2] == [kept, "Mine alone."]
    writer.ask("Try again")
    assert writer.sentences[1::2] == [kept, "Mine alone."]


def test_typing_is_not_disturbed_by_a_stream_and_escape_closes_the_editor(writer):
    writer.write(OPENING)
    keyboard, what = writer.page.keyboard, writer.field("What")
    writer.relay.hold(AFTER_TWO_SENTENCES)
    writer.press("Write again")
    expect(writer.page.get_by_role("status")).to_contain_text("sentence 3")
    writer.press("Edit sentence 2")
    keyboard.press("Escape")
    assert writer.texts(".editor") == [] and writer.button("Stop").is_visible()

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
