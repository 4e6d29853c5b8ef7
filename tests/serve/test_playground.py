"""The playground in headless Chromium. The models are tiny, so only structure is checked."""

import json
import shutil

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from planners.bpot.model import Bpot
from planners.models.manifest import Manifest
from tests.serve.playground import playground

pytestmark = pytest.mark.slow

OPENING = '1. Mia\'s <img src=x onerror=alert(1)> *door* said "$HOME" `id` [a](b) \\n &amp; é!'
TITLE = "Two dinners"
BEFORE_THE_PLAN, AFTER_TWO_SENTENCES = b"event: plan", b'"number": 3'


@pytest.fixture
def writer(browser, server):
    with playground(browser, server.url) as writer:
        yield writer


def type_event(writer, *parts):
    writer.field("Who").focus()
    for words in parts:
        writer.page.keyboard.press("ControlOrMeta+A")
        writer.page.keyboard.type(words)
        writer.page.keyboard.press("Tab")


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
    expect(writer.page.get_by_role("img", name="the sentences run 3, 1, 2, 4 in")).to_be_visible()
    expect(writer.button("Write the story")).to_be_focused()


def test_asked_and_delivered_flashbacks_are_shown_apart(writer):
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


def test_versions_are_reopened_compared_starred_and_deleted_and_survive_a_reload(writer):
    first = writer.write(OPENING)
    writer.ask("Rewrite sentence 3")
    second = writer.sentences
    writer.page.locator("#text").fill("Bo sang.")
    writer.ask("Write the story")
    writer.press("Star version 1", "Keep sentence 2")
    third = writer.sentences
    writer.reload()
    assert writer.versions == ["3 New story", "2 Sentence 3 rewritten", "1 New story"]
    assert writer.sentences == third and writer.texts(".kept .sentence") == [third[1]]

    writer.reopen(1)
    assert writer.sentences == first and writer.page.locator("#text").input_value() == OPENING
    writer.press("Compare version 2")
    assert writer.texts("tbody tr:not(.same) .sentence") == [first[2], second[2]]
    writer.check_layout()
    writer.press("Use this: version 2", "Delete version 2", "Undo")
    assert writer.sentences == second
    writer.press("Delete version 3")
    writer.reload()
    assert len(writer.versions) == 2
    writer.press("Starred only")
    assert writer.versions == ["1 New story"]


def test_two_tabs_keep_each_others_versions_and_a_damaged_one_is_passed_over(writer):
    writer.write(OPENING)
    other = type(writer)(writer.page.context.new_page(), writer.relay)
    other.write("Bo sang.")
    other.page.evaluate("localStorage.setItem('analepsis.1.version.x', '{\"story\": 1}')")
    expect(writer.page.locator(".version")).to_have_count(2)
    writer.ask("Write again")
    other.reload()
    assert other.page.locator("#text").input_value() == "Bo sang."
    assert other.versions == ["3 Written again", "2 New story", "1 New story"]


def test_full_storage_is_reported_and_the_version_is_saved_once_there_is_room(writer):
    writer.write(OPENING)
    writer.page.evaluate("""() => {
        for (let size = 2 ** 22, key = 0; size > 1; key++) {
            try { localStorage.setItem(key, "x".repeat(size)) } catch { size /= 2 }
        }
    }""")
    writer.ask("Write again")
    expect(writer.page.locator("#versions").get_by_role("alert")).to_contain_text("full")
    writer.page.evaluate("localStorage.removeItem(0)")
    writer.press("Delete version 1")
    writer.reload()
    assert writer.versions == ["2 Written again"]


def test_a_story_is_copied_and_downloaded_with_its_plan_and_seed(writer, analepsis, trained_run):
    sentences = writer.write(OPENING, seed=7)
    assert writer.copied("Copy text") == " ".join(sentences)

    tokens = MarkdownIt().parse(writer.downloaded("Markdown").read_text())
    lines = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for line in lines for part in line} == {"text"}
    steps = [" ".join(event.split()) for event in writer.events]
    wanted = [" ".join(sentences), "Plan", *steps, "Model: tiny. Seed: 7."]
    assert ["".join(part.content for part in line) for line in lines] == wanted

    file = writer.downloaded("JSON")
    assert json.loads(file.read_text()).items() >= writer.curl().items()
    printed = analepsis("generate", trained_run, OPENING, "--plan", file, "--json").out
    assert json.loads(printed)["stories"][0]["sentences"] == sentences


def test_a_link_restores_a_request_in_another_browser(writer, browser, server):
    writer.write(OPENING, banned_words="very")
    writer.field("Sentence 4 is a flashback").check()
    writer.press("Keep sentence 2", "Pin event 3")
    writer.ask("Write again")
    fragment = writer.copied("Copy link").partition("#")[2]
    with playground(browser, server.url) as reader:
        reader.page.goto(f"{reader.relay.url}#{fragment}")
        expect(reader.page.locator(".version")).to_have_count(1)
        assert (reader.sentences, reader.events) == (writer.sentences, writer.events)
        assert reader.texts("[aria-pressed=true]") == ["Kept", "Pinned"]
        expect(reader.field("Sentence 4 is a flashback")).to_be_checked()
        typed = [reader.page.locator(f"#{name}").input_value() for name in ("text", "banned_words")]
        assert typed == [OPENING, "very"] and reader.page.url == reader.relay.url
        reader.page.goto(f"{reader.relay.url}#{fragment[:-9]}")
        expect(reader.page.get_by_role("alert")).to_contain_text("link is damaged")


def test_alternatives_are_ranked_by_the_critic_and_each_is_a_version(writer):
    kept = writer.write(OPENING, seed=1)[1]
    writer.press("Keep sentence 2")
    writer.ask("3 alternatives")
    columns = [writer.texts(f"td:nth-child({column}) .sentence") for column in (1, 2, 3)]
    assert len(writer.versions) == 4 and {column[1] for column in columns} == {kept}
    expect(writer.page.get_by_text("Ranked by the critic")).to_be_visible()
    writer.check_layout()
    writer.press("Use this: version 3")
    ranked = sorted(writer.curl()["stories"], key=lambda story: -story["critic"])
    assert columns == [story["sentences"] for story in ranked] and writer.sentences == columns[1]


@pytest.mark.parametrize("planner", ["Flashbacks", "Branches"])
def test_one_sentence_is_rewritten_and_the_others_stay(writer, planner):
    before = writer.write(TITLE, planner)
    writer.ask("Rewrite sentence 3")
    changed = [old != new for old, new in zip(before, writer.sentences, strict=True)]
    assert changed == [False, False, True, False, False]
    assert writer.curl()["stories"][0]["sentences"] == writer.sentences
    expect(writer.button("Rewrite sentence 3")).to_be_focused()


@pytest.mark.parametrize("end", ["stop", "disconnect"])
def test_a_stream_that_ends_early_leaves_the_last_story(writer, end):
    story = writer.write(OPENING, story_temperature=1)
    writer.relay.hold(AFTER_TWO_SENTENCES)
    writer.press("Write again")
    expect(writer.page.get_by_role("status")).to_have_text("Writing sentence 3 of 5…")
    assert writer.sentences[1] not in ("", story[1]) and writer.sentences[2:] == [""] * 3
    with writer.page.expect_event("requestfailed"):
        writer.press("Stop") if end == "stop" else writer.relay.release(cut=True)
    told = "Stopped." if end == "stop" else "The connection broke"
    expect(writer.page.locator("#status")).to_contain_text(told)
    assert writer.sentences == story and len(writer.versions) == 1
    writer.ask("Try again")
    assert len(writer.versions) == 2
    expect(writer.button("Write again")).to_be_focused()


def test_an_error_is_told_and_leaves_the_last_story(writer):
    story = writer.write(OPENING)
    error = json.dumps({"error": {"message": "<b>Not now.", "field": None}})
    plan = json.dumps({"index": 0, "events": [{"arg0": "", "verb": "ran", "arg1": ""}] * 5})
    answers = {
        "wait of 2 seconds": {"status": 503, "body": error, "headers": {"Retry-After": "2"}},
        "status 502": {"status": 502, "body": "<html>"},
        "<b>Not now.": {"body": f"event: plan\ndata: {plan}\n\nevent: error\ndata: {error}\n\n"},
        "connection broke": {"body": "event: sentence\ndata: {"},
    }
    for told, answer in answers.items():
        writer.page.route("**/story", lambda route, _, a=answer: route.fulfill(**a), times=1)
        writer.press("Write again")
        expect(writer.page.get_by_role("alert")).to_contain_text(told)
        assert writer.sentences == story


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
        expect(writer.page.locator("[aria-invalid] + [role=alert]")).to_contain_text(told)
        expect(field).to_have_attribute("aria-invalid", "true")
        expect(field).to_be_focused()
        field.fill(right)
    assert writer.sentences == story


def test_every_branch_that_is_offered_can_be_taken(writer):
    writer.write("Cold slow cooker", "Branches", "Plan only", seed=1)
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
    writer.write(TITLE, "Branches", "Plan only", seed=1)
    [plan] = writer.curl()["plans"]
    assert any("(" in words for words in plan["words"])
    assert writer.events == [
        " ".join(w.replace("(", " ").replace(")", " ").split()) for w in plan["words"]
    ]
    writer.ask("Write this story")
    first, events = writer.sentences, writer.events
    writer.ask("Write it again")
    expect(writer.page.get_by_role("status")).to_contain_text("Clear the seed")
    writer.options(seed=2)
    writer.press("Keep sentence 2")
    writer.ask("Write it again")
    assert writer.events == events
    same = [old == new for old, new in zip(first, writer.sentences, strict=True)]
    assert same == [False, True, False, False, False]

    writer.press("Branch at event 1")
    expect(writer.page.locator(".fork")).to_contain_text("Sentence 2 is kept")
    writer.ask("Release and branch")
    writer.ask(writer.page.locator("button.branch").first)
    assert writer.events[0] != events[0] and all(writer.sentences)


def test_the_docs_page_needs_no_other_host(writer):
    writer.page.goto(writer.relay.url + "docs")
    expect(writer.page.get_by_text("Write a story for an OpenAI client")).to_be_visible()


def test_a_server_with_a_key_no_critic_and_other_kinds_of_model(
    browser, serving, graph_run, tmp_path
):
    for name, fields in {
        "any": {"input": "any"},
        "plain": {"input": "prompt", "plan": "none"},
    }.items():
        Bpot.from_backbone("tiny", Manifest(kind="bpot", length=3, **fields)).save(tmp_path / name)
    shutil.copytree(graph_run / "model", tmp_path / "planner", ignore=lambda *_: ["writer"])
    models = [tmp_path / name for name in ("any", "plain", "planner")]
    environment = {"ANALEPSIS_API_KEY": "sesame", "ANALEPSIS_CRITIC": "missing.json"}
    with serving(*models, **environment) as server, playground(browser, server.url) as writer:
        page = writer.page
        writer.open()
        for key, told in (("wrong", "asks for a key"), ("sesame", "did not accept")):
            expect(page.locator(".key")).to_contain_text(told)
            expect(writer.field("API key")).to_be_focused()
            page.keyboard.type(f"{key}\n")

        writer.field("A title").check()
        writer.field("Title").fill("Gone.")
        writer.ask("Write the story")
        assert writer.texts("#sheet h2") == ["Gone."] and writer.sentences[0] != "Gone."
        writer.ask("3 alternatives")
        expect(page.get_by_text("The critic is not available")).to_be_visible()
        assert len(writer.sentences) == 9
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

        page.get_by_role("radio", name="Branches").check()
        writer.field("Title").fill(TITLE)
        writer.ask("Plan the story")
        expect(page.get_by_text("has no writer")).to_be_visible()
