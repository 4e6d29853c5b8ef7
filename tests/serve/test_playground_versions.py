"""The playground keeps, shares and never loses a writer's stories."""

import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from tests.serve.playground import AFTER_TWO_SENTENCES, OPENING, playground

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "release" / "stored" / "playground.json"


def test_versions_are_reopened_compared_starred_and_deleted_and_survive_a_reload(writer):
    first = writer.write(OPENING)
    writer.ask("Rewrite sentence 3")
    second = writer.sentences
    writer.page.locator("#text").fill("Bo sang.")
    writer.ask("Write the story")
    writer.press("Star version 1", "Keep sentence 2")
    third = writer.sentences
    writer.reload()
    assert writer.versions == [
        "Draft from version 3",
        "3 New story",
        "2 Sentence 3 rewritten",
        "1 New story",
    ]
    assert writer.sentences == third and writer.texts(".kept .sentence") == [third[1]]

    writer.reopen(1)
    assert writer.sentences == first and writer.page.locator("#text").input_value() == OPENING
    writer.press("Compare version 2")
    assert writer.texts("tbody tr:not(.same) .sentence") == [first[2], second[2]]
    writer.check_layout()
    writer.press("Use this: version 2", "Delete version 2", "Undo deleting version 2")
    assert writer.sentences == second
    writer.press("Delete version 3")
    writer.reload()
    assert len(writer.versions) == 3
    writer.press("Starred only")
    assert writer.versions == ["1 New story"]


def test_reopening_a_version_leaves_an_unsent_draft_in_the_list(writer):
    writer.write(OPENING)
    writer.field("Opening sentence").fill("Not sent yet.")
    writer.reopen(1)
    assert writer.values("#text") == [OPENING]
    writer.reload()
    writer.reopen("Draft")
    assert writer.values("#text") == ["Not sent yet."]


def test_a_double_click_deletes_one_version_and_the_form_follows_the_story(writer):
    stories = [writer.write(opening) for opening in ("Ann ran.", "Bo sang.", "Cy slept.")]
    writer.button("Delete version 3").dblclick()
    assert writer.versions == ["3 is deleted", "2 New story", "1 New story"]
    assert (writer.values("#text"), writer.sentences) == (["Bo sang."], stories[1])
    writer.press("Delete version 2", "Undo deleting version 2", "Undo deleting version 3")
    assert (writer.values("#text"), writer.sentences) == (["Cy slept."], stories[2])
    writer.reload()
    assert len(writer.versions) == 3


def test_what_the_last_release_stored_opens_whole(writer):
    stored = json.loads(STORED.read_text("utf-8"))
    writer.page.goto(writer.relay.url + "healthz")
    writer.page.evaluate("(all) => Object.assign(localStorage, all)", stored)
    writer.open(None)
    writer.reload()
    versions = sorted(
        (json.loads(v) for k, v in stored.items() if ".version." in k), key=lambda v: v["number"]
    )
    assert writer.values("#text") == ["Not sent yet"] and len(writer.texts(".kept")) == 1
    assert "The cat had hidden a key" in writer.texts("#sheet")[0]
    for version in versions:
        writer.reopen(version["number"])
        assert writer.sentences == version["story"]["sentences"]
        assert writer.values("#text") == [version["form"]["text"]]
        assert writer.button("Star this version").get_attribute("aria-pressed") == json.dumps(
            version["isStarred"]
        )
    writer.reopen(1)
    assert writer.texts(".kept .sentence") == [versions[0]["marks"]["kept"]["2"]["sentence"]]
    assert not writer.page.evaluate("Object.keys(localStorage).some((k) => k.includes('.1.'))")


def test_two_tabs_keep_each_others_versions_and_a_damaged_one_is_passed_over(writer):
    writer.write(OPENING)
    other = type(writer)(writer.page.context.new_page(), writer.relay)
    other.write("Bo sang.")
    other.page.evaluate("localStorage.setItem('analepsis.2.sheet.x', '{\"story\": 1}')")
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
    assert writer.unwritten == json.loads(printed)["stories"][0]["unwritten"] != []
    assert json.loads(printed)["stories"][0]["sentences"] == sentences


def test_a_link_restores_a_request_in_another_browser(writer, browser, server):
    writer.write(OPENING, banned_words="very")
    writer.field("Sentence 4 is a flashback").check()
    writer.press("Keep sentence 2", "Pin event 3")
    writer.ask("Write again")
    fragment = writer.copied("Copy link").partition("#")[2]
    with playground(browser, server.url) as reader:
        reader.page.goto(f"{reader.relay.url}#{fragment}")
        expect(reader.page.locator("#versions .name")).to_have_text(["1 From a link"])
        assert (reader.sentences, reader.events) == (writer.sentences, writer.events)
        assert reader.texts("[aria-pressed=true]") == writer.texts("[aria-pressed=true]") != []
        expect(reader.field("Sentence 4 is a flashback")).to_be_checked()
        typed = [reader.page.locator(f"#{name}").input_value() for name in ("text", "banned_words")]
        assert typed == [OPENING, "very"] and reader.page.url == reader.relay.url
        reader.page.goto(f"{reader.relay.url}#{fragment[:-9]}")
        expect(reader.page.get_by_role("alert")).to_contain_text("link is damaged")


def test_alternatives_are_ranked_by_the_critic_and_each_is_a_version(writer):
    kept = writer.write(OPENING, seed=1, story_temperature=1)[1]
    writer.press("Keep sentence 2")
    writer.ask("3 alternatives")
    columns = [writer.texts(f"td:nth-child({column}) .sentence") for column in (1, 2, 3)]
    assert {column[1] for column in columns} == {kept} and len(set(map(tuple, columns))) == 3
    expect(writer.page.get_by_text("ranked these by how naturally they read")).to_be_visible()
    writer.check_layout()
    scores = []
    for number, column in enumerate(columns, start=2):
        writer.reopen(number)
        [story] = writer.curl()["stories"]
        assert story["sentences"] == writer.sentences == column
        scores.append(story["critic"])
    assert scores == sorted(scores, reverse=True)
    writer.page.goto(writer.copied("Copy link"))
    expect(writer.page.locator("#versions .name").first).to_have_text("5 From a link")
    assert writer.sentences == columns[2]


@pytest.mark.parametrize("end", ["stop", "disconnect"])
def test_a_stream_that_ends_early_leaves_the_last_story(writer, end):
    story = writer.write(OPENING, story_temperature=1)
    writer.relay.hold(AFTER_TWO_SENTENCES)
    writer.press("Write again")
    expect(writer.page.get_by_role("status")).to_have_text("Writing sentence 3 of 5…")
    assert writer.sentences[1] not in ("", story[1]) and writer.sentences[2:] == [""] * 3
    writer.relay.wait_until_held()  # Or the next answer would be held in this one's place.
    with writer.page.expect_event("requestfailed"):
        writer.press("Stop") if end == "stop" else writer.relay.release(cut=True)
    told = "Stopped." if end == "stop" else "The connection broke"
    expect(writer.page.locator("#status")).to_contain_text(told)
    assert writer.sentences == story and len(writer.versions) == 1
    writer.ask("Try again")
    assert len(writer.versions) == 2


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
