"""The playground in headless Chromium. The models are tiny, so only structure is checked."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from planners.models.manifest import Manifest
from planners.writer import Writer
from tests.serve.playground import (
    AFTER_TWO_SENTENCES,
    BRANCHES,
    OPENING,
    TITLE,
    playground,
)

pytestmark = pytest.mark.slow


def test_a_story_with_a_flashback_by_keyboard(writer):
    writer.open()
    writer.field("Opening sentence").fill(OPENING)
    for key in ("Tab", "Tab", "Tab", "Space"):
        writer.page.keyboard.press(key)
    writer.options(banned_words="very, the ,", length=4, seed=0, temperature="0,5")
    asked = writer.ask("Write the story")

    wanted = {"banned_words": ["very", "the"], "length": 4, "seed": 0, "temperature": 0.5}
    assert asked.items() >= (wanted | {"flashbacks": [3]}).items()
    assert writer.curl()["stories"][0]["sentences"] == writer.sentences
    assert writer.sentences[0] == OPENING


def test_asked_and_delivered_flashbacks_are_shown_apart_and_outlast_an_edit(writer):
    writer.open()
    back, on = "She had lost her key the week before.", "Then she opened the window."
    sentences = [
        "Mia knocked.",
        back,
        on,
        "She climbed in.",
        "Years earlier, she had hidden a key.",
    ]
    request = {"text": sentences[0], "sentences": sentences, "flashbacks": [2, 4], "length": 5}
    fragment = writer.page.evaluate(
        "(request) => new URLSearchParams({ route: 'v1/bpot/story', request }).toString()",
        json.dumps(request),
    )
    writer.page.goto(f"{writer.relay.url}#{fragment}")
    expect(writer.page.locator("#sheet mark")).to_have_text(
        ["flashback", "flashback asked for, not delivered", "flashback, not asked for"]
    )
    # The picture has what the sentences say, and not the flashback that was only asked for.
    picture = writer.page.get_by_role("img", name="Sentences 2 and 5 look back in time.")
    expect(picture.locator(".after")).to_have_text(["2", "5"])
    marks = writer.texts("#sheet mark")
    writer.press("Edit sentence 3")
    writer.field("The sentence").fill("Then she broke the window.")
    assert writer.texts("#sheet mark") == marks and picture.is_visible()


def test_a_ban_covers_a_words_forms(writer):
    writer.write(OPENING, banned_words="dog")
    expect(writer.page.get_by_text("“dog” bans “dogs” too")).to_be_visible()
    assert writer.ask("Write again").items() >= {"banned_words": ["dog"], "ban_forms": True}.items()


def test_errors_are_in_a_writers_words_beside_their_field(writer):
    story = writer.write(OPENING)
    writer.options()
    cases = [
        ("Opening sentence", " ", "Write an opening sentence first."),
        ("Opening sentence", "x" * 2345, "This has 2,345 characters. Shorten it to 2,000."),
        ("Opening sentence", "語" * 900, "This is more than the model can read."),
        ("Sentences", "99", "A story can have from 2 to 50 sentences."),
        ("Seed", "1.5", "Give a whole number"),
        ("Plot temperature", "101", "This can be 100 at most."),
        ("Wording temperature", "0.0001", "Give 0, or a number from 0.001 up."),
        ("Banned words", "x" * 101, "Keep each to 100 characters."),
        ("What", "x" * 301, "This has 301 characters. Shorten it to 300."),
    ]
    for label, wrong, told in cases:
        if label == "What":
            writer.press("Edit sentence 2")
        field = writer.field(label)
        right = field.input_value()
        field.fill(wrong)
        field.press("Enter")
        if label == "What":
            writer.press("Write again")
        expect(writer.page.locator("[aria-invalid] + [role=alert]")).to_contain_text(told)
        expect(field).to_have_attribute("aria-invalid", "true")
        expect(field).to_be_focused()
        field.fill(right)
    assert writer.sentences == story


def test_every_branch_that_is_offered_can_be_taken(writer):
    writer.write("Cold slow cooker", BRANCHES, "Plan only", seed=1)
    plan, taken, closed = writer.events, 0, 0
    for number in range(2, 6):
        writer.ask(f"Branch at event {number}")
        offered = writer.texts("button.branch")[:10]
        assert plan[number - 1] not in offered and "(" not in "".join(offered)
        closed += writer.page.get_by_text("Nothing else can happen here").count()
        for place, words in enumerate(offered):
            writer.check_layout()
            writer.ask(writer.page.locator("button.branch").nth(place))
            assert writer.events[:number] == [*plan[: number - 1], words]
            writer.reopen(1)
            writer.ask(f"Branch at event {number}")
            taken += 1
        writer.page.keyboard.press("Escape")
    assert taken and closed


def test_a_plan_is_written_in_new_words_each_time_and_a_branch_spares_kept_sentences(writer):
    writer.write(TITLE, BRANCHES, "Plan only", seed=1)
    [plan] = writer.curl()["plans"]
    assert any("(" in words for words in plan["words"])
    assert writer.events == [
        " ".join(w.replace("(", " ").replace(")", " ").split()) for w in plan["words"]
    ]
    events = writer.events
    writer.ask("Write the story")
    first = writer.sentences
    writer.reopen(1)
    writer.ask("Write the story of this plan")
    assert (writer.events, writer.sentences) == (events, first)
    writer.ask("Same events, new words")
    expect(writer.page.get_by_role("status")).to_contain_text("Clear the seed")
    writer.options(seed=2)
    writer.press("Keep sentence 2")
    writer.ask("Same events, new words")
    assert writer.events == events
    same = [old == new for old, new in zip(first, writer.sentences, strict=True)]
    assert same == [False, True, False, False, False]

    writer.ask("Branch at event 1")
    writer.ask(writer.page.locator("button.branch").first)
    assert writer.events[0] != events[0] and all(writer.sentences)
    assert writer.texts(".kept .sentence") == [first[1]]


def test_branching_does_not_cancel_a_story_that_is_being_written(writer):
    writer.write(TITLE, BRANCHES)
    writer.relay.hold(AFTER_TWO_SENTENCES)
    writer.press("Write again")
    writer.relay.wait_until_held()
    writer.press("Branch at event 1")
    writer.page.locator("button.branch").first.press("Enter")
    expect(writer.page.get_by_role("status")).to_contain_text("still being written")
    writer.relay.release()
    writer.wait()
    assert writer.versions == ["2 Written again", "1 New story"]


def test_the_docs_page_needs_no_other_host(writer):
    writer.page.goto(writer.relay.url + "docs")
    expect(writer.page.get_by_text("Write a story for an OpenAI client")).to_be_visible()


def test_a_server_with_a_key_no_critic_and_other_kinds_of_model(
    browser, serving, graph_run, tmp_path
):
    for name, fields in {
        "any": {"input": "any", "config": {"objective": "grpo"}},
        "plain": {"input": "prompt", "plan": "none"},
    }.items():
        Writer.from_backbone("tiny", Manifest(kind="bpot", length=3, **fields)).save(
            tmp_path / name
        )
    shutil.copytree(graph_run / "model", tmp_path / "planner", ignore=lambda *_: ["writer"])
    models = [tmp_path / name for name in ("any", "plain", "planner")]
    environment = {"ANALEPSIS_API_KEY": "sesame", "ANALEPSIS_CRITIC": "missing.json"}
    with serving(*models, **environment) as server, playground(browser, server.url) as writer:
        page = writer.page
        writer.open(None)
        for key, told in (("wrong", "asks for a key"), ("sesame", "did not accept")):
            expect(page.locator(".key")).to_contain_text(told)
            expect(writer.field("API key")).to_be_focused()
            page.keyboard.type(f"{key}\n")

        expect(page.get_by_text("and then practised")).to_be_visible()
        writer.field("A title").check()
        writer.field("Title").fill("Gone.")
        writer.ask("Write the story")
        assert writer.texts("#sheet h2") == ["Gone."] and writer.sentences[0] != "Gone."
        writer.ask("3 alternatives")
        expect(page.get_by_text("cannot rank them")).to_be_visible()
        assert len(writer.sentences) == 9
        writer.press("Close")
        writer.field("An opening").check()
        writer.ask("Write the story")
        assert writer.sentences[0] == "Gone."
        assert "Bearer $ANALEPSIS_API_KEY" in writer.texts("pre")[0]
        assert "sesame" not in page.content() + page.evaluate("JSON.stringify(localStorage)")

        writer.field("Model").select_option("plain")
        writer.field("Prompt").fill("A letter")
        writer.ask("Write the story")
        first = writer.sentences
        writer.ask("Write again")
        assert writer.sentences != first and writer.texts("#flashbacks, .pin") == []

        page.get_by_role("radio", name=BRANCHES).check()
        writer.field("Title").fill(TITLE)
        writer.ask("Plan the story")
        expect(page.get_by_text("has no writer")).to_be_visible()
