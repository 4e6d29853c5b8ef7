"""The playground in headless Chromium. The models are tiny, so only structure is checked."""

import json
import os
import subprocess

import pytest
from playwright.sync_api import expect

WIDTH = 360
OPENING = 'Mia\'s <img src=x onerror=alert(1)> door said "$HOME" `id` \\n & é!'
TITLE = "Two dinners"
PATIENCE = 60_000


@pytest.fixture
def page(browser, server):
    """A phone's page, not yet opened. Every test also fails on what no page may ever do."""
    expect.set_options(timeout=PATIENCE)
    with browser.new_context(viewport={"width": WIDTH, "height": 740}) as context:
        page, urls, faults = context.new_page(), [], []
        page.set_default_timeout(PATIENCE)
        page.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
        yield page
        assert not faults
        assert all(url.startswith(server.url.rstrip("/") + "/") for url in urls)
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH


def finish(page, act):
    """Do something that makes a request, wait for its end, and return what was asked."""
    with page.expect_request("**/v1/*/*") as asked:
        act()
    expect(page.locator("#status")).not_to_have_attribute("data-state", "busy")
    assert page.locator("#error").text_content() == ""
    return asked.value.post_data_json


def press(page, name):
    """Work a button by keyboard."""
    return lambda: named(page, name).press("Enter")


def named(page, name):
    return page.get_by_role("button", name=name, exact=True)


def texts(page, selector):
    return page.locator(f".panel:visible {selector}").all_text_contents()


def run_curl(page):
    page.locator(".panel:visible .result > .command summary").click()
    [command] = texts(page, ".result > .command pre")
    environment = os.environ | {"no_proxy": "*"}
    ran = subprocess.run(["sh", "-c", command], capture_output=True, check=True, env=environment)
    return json.loads(ran.stdout)


def begin(page, server):
    page.goto(server.url)
    page.get_by_label("Opening sentence").fill(OPENING)


def serve_models(page, change):
    """Let the page see an edited list of the server's models."""

    def answer(route):
        listed = route.fetch().json()
        route.fulfill(json=listed | {"models": change(listed["models"])})

    page.route("**/v1/models", answer)


def test_a_story_with_a_flashback_by_keyboard(page, server):
    begin(page, server)
    for key in ("Tab", "Tab", "Space", "Tab", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_text("Sentence 3 will be a flashback.")).to_be_visible()
    asked = finish(page, lambda: page.keyboard.press("Enter"))

    sentences = texts(page, ".sentence")
    assert asked["flashbacks"] == [3] and len(sentences) == 5 and sentences[0] == OPENING
    assert texts(page, ".flashback .sentence") == [sentences[2]]
    expect(page.get_by_role("img", name="the sentences run 3, 1, 2, 4, 5")).to_be_visible()
    expect(named(page, "Write the story")).to_be_focused()
    assert run_curl(page)["stories"][0]["sentences"] == sentences


def test_edited_and_pinned_events_outlast_writing_again(page, server):
    begin(page, server)
    finish(page, press(page, "Write the story"))
    press(page, "Pin event 2")()
    expect(named(page, "Pin event 2")).to_be_focused()
    pinned = texts(page, ".event")[1]

    press(page, "Edit event 4")()
    for words, key in (("The cat", "Tab"), ("had hidden", "Tab"), ("a <b>key</b>", "Enter")):
        page.keyboard.press("ControlOrMeta+A")
        page.keyboard.type(words)
        page.keyboard.press(key)
    expect(named(page, "Edit event 4")).to_be_focused()
    asked = finish(page, press(page, "Write again"))

    assert [event is not None for event in asked["events"]] == [False, True, False, True, False]
    assert texts(page, ".event")[1::2] == [pinned, "The cat had hidden a <b>key</b>"]
    expect(named(page, "Write again")).to_be_focused()
    assert run_curl(page)["stories"][0]["sentences"] == texts(page, ".sentence")


def test_a_story_is_kept_up_to_a_sentence_or_made_longer(page, server):
    begin(page, server)
    finish(page, press(page, "Write the story"))
    for kept, length in ((3, 5), (5, 7)):
        before, name = texts(page, ".sentence"), f"Keep to here and continue, sentence {kept}"
        assert finish(page, press(page, name))["sentences"] == before[:kept]
        after = texts(page, ".sentence")
        assert after[:kept] == before[:kept] and len(after) == length
        expect(named(page, name)).to_be_focused()


def test_options_reach_the_server(page, server):
    begin(page, server)
    page.locator("#bpot").get_by_text("Options").click()
    typed = {"Banned words": "very, the ,", "Sentences": "3", "Seed": "0", "Temperature": "0.5"}
    for label, value in typed.items():
        page.locator("#bpot .options").get_by_label(label).fill(value)
    asked = finish(page, press(page, "Write the story"))
    wanted = {"banned_words": ["very", "the"], "length": 3, "seed": 0, "temperature": 0.5}
    assert asked.items() >= wanted.items() and len(texts(page, ".sentence")) == 3


def test_a_plan_branches_and_gets_its_story(page, server):
    page.goto(server.url)
    page.get_by_role("radio", name="Flashbacks").press("ArrowRight")
    page.locator("#graphplan").get_by_label("Title").fill(TITLE)
    page.locator("#graphplan").get_by_text("Options").click()
    page.locator("#graphplan").get_by_label("Seed").fill("1")
    finish(page, lambda: page.keyboard.press("Enter"))
    first = texts(page, ".phrase")
    assert run_curl(page)["plans"][0]["words"] == first

    # At the last position any choice completes a plan, however small the graph.
    branch = f"Branch at event {len(first)}"
    assert len(finish(page, press(page, branch))["phrases"]) == len(first) - 1
    choice = page.locator(".choice:visible").last
    chosen = choice.text_content()
    finish(page, lambda: choice.press("Enter"))
    assert texts(page, ".phrase") == [*first[:-1], chosen]
    expect(named(page, branch)).to_be_focused()

    finish(page, press(page, "Write this story"))
    story = run_curl(page)["stories"][0]
    assert story["sentences"] == texts(page, ".sentence") and story["words"][-1] == chosen

    finish(page, press(page, "Keep to here and continue, sentence 2"))
    assert texts(page, ".sentence")[:2] == story["sentences"][:2]
    assert texts(page, ".phrase")[:2] == first[:2]


def test_excluded_events_cannot_be_chosen(page, server):
    offer = {"choices": [{"phrase": "run", "words": "ran", "score": -1}], "excluded": ["<i>sit"]}
    page.route("**/next", lambda route: route.fulfill(json=offer))
    serve_models(page, lambda ms: [m | {"writes": False} for m in ms if m["kind"] == "graphplan"])
    page.goto(server.url)
    page.locator("#graphplan").get_by_label("Title").fill(TITLE)
    finish(page, press(page, "Plan the story"))
    finish(page, press(page, "Branch at event 2"))
    assert texts(page, ".choice") == ["ran"] and texts(page, ".fork s") == ["<i>sit"]
    for absent in (
        page.locator("#planners"),
        page.locator("#bpot"),
        named(page, "Write this story"),
    ):
        expect(absent).to_be_hidden()


def test_the_form_follows_the_model_chosen(page, server):
    plain = {"name": "plain", "input": "prompt", "ordered": False, "plans": False}
    serve_models(page, lambda ms: ms + [m | plain for m in ms if m["kind"] == "bpot"])
    page.goto(server.url)
    expect(page.locator(".flashbacks")).to_be_visible()
    page.locator("#bpot select").select_option("plain")
    expect(page.get_by_label("Prompt")).to_be_visible()
    expect(page.locator(".flashbacks")).to_be_hidden()


def test_stop_aborts_the_request(page, server):
    page.route("**/story", lambda route: None)  # It is never answered.
    begin(page, server)
    with page.expect_request("**/story"):
        press(page, "Write the story")()
    with page.expect_event("requestfailed"):
        press(page, "Stop")()
    expect(page.get_by_role("status")).to_have_text("Stopped.")
    expect(named(page, "Write the story")).to_be_focused()


ERROR = json.dumps({"error": {"message": "<b>Not now.", "field": None}})


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ({"status": 503, "body": ERROR, "headers": {"Retry-After": "2"}}, "wait of 2 seconds"),
        ({"status": 502, "body": "<html>"}, "status 502"),
        ({"body": f"event: error\ndata: {ERROR}\n\n"}, "<b>Not now."),
        ({"body": "event: sentence\ndata: {"}, "closed before the story was finished"),
    ],
)
def test_an_error_is_told_and_loses_no_story(page, server, answer, told):
    begin(page, server)
    finish(page, press(page, "Write the story"))
    story = texts(page, ".sentence")
    page.route("**/story", lambda route: route.fulfill(**answer), times=1)
    press(page, "Write again")()
    expect(page.get_by_role("alert")).to_contain_text(told)
    assert texts(page, ".sentence") == story
    finish(page, press(page, "Try again"))
    expect(named(page, "Write again")).to_be_focused()


def test_a_key_is_asked_for_sent_and_never_shown(page, server):
    def guard(route):
        if route.request.headers.get("authorization") == "Bearer sesame":
            route.continue_()
        else:
            route.fulfill(status=401, body=ERROR)

    page.route("**/v1/**", guard)
    page.goto(server.url)
    for key, hint in (("wrong", "asks for a key"), ("sesame", "did not accept")):
        expect(page.locator("#key-hint")).to_contain_text(hint)
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type(f"{key}\n")
    page.get_by_label("Opening sentence").fill(OPENING)
    finish(page, press(page, "Write the story"))
    assert "Bearer $ANALEPSIS_API_KEY" in texts(page, "pre")[0] and "sesame" not in page.content()
    assert page.evaluate("localStorage.length + sessionStorage.length + document.cookie") == "0"
