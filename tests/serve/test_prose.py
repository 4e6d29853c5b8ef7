"""The routes for prose and for alignment, on a real Ray Serve."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.serve.novelist import REFUSED, UNTELLABLE

OUTLINE = ["Nora finds a fox in a trap", "Flashback: her father set the trap", "The fox runs home"]


def story_of(server, **body):
    [story] = server.call("v1/prose/story", body).json["stories"]
    return story


@pytest.mark.parametrize("options", [{}, {"one_pass": True}, {"system": "Be brief.", "tries": 2}])
def test_the_route_answers_as_generate_does(server, novelist, analepsis, tmp_path, options):
    (tmp_path / "outline.txt").write_text("\n".join(OUTLINE))
    flags = [f"--{k.replace('_', '-')}" + f"={v}" * (v is not True) for k, v in options.items()]
    asked = "--endpoint", novelist.url, "--outline", tmp_path / "outline.txt", "--seed=3", "--n=2"
    printed = analepsis("generate", "novelist", *asked, "--words=120", "--json", *flags).out
    body = {"outline": OUTLINE, "seed": 3, "n": 2, "words": 120} | options
    assert server.call("v1/prose/story", body).json == json.loads(printed)


def test_a_stream_sends_the_outline_and_then_each_passage_with_its_event(server):
    body = {"text": "The fox", "length": 3, "flashbacks": [2], "words": 120, "seed": 1}
    (name, plan), *texts, (_, done) = server.call("v1/prose/story", body | {"stream": True}).events
    [story], [alone] = done["stories"], server.call("v1/prose/plan", body).json["plans"]
    assert name == "plan" and plan == {"index": 0, **alone} and alone["flashbacks"] == [2]
    assert story["outline"] == plan["outline"] and story == story_of(server, **body)
    assert "".join(data["text"] for _, data in texts) == story["text"]
    assert list(dict.fromkeys(data["number"] for _, data in texts)) == [1, 2, 3]


def test_given_passages_stay_verbatim_and_a_revision_is_streamed(server):
    own = "Nora  found a *fox*.\nIt was caught"
    first = story_of(server, outline=OUTLINE, passages=[own, None, "It ran home."])
    assert first["text"].startswith(f"{own}\n\n") and first["text"].endswith("\n\nIt ran home.")
    body = {"revise": first, "outline": [*OUTLINE[:2], "The fox bites Nora"], "stream": True}
    _, *texts, (_, done) = server.call("v1/prose/story", body).events
    [second] = done["stories"]
    assert "".join(data["text"] for _, data in texts) == second["text"]
    assert second["text"].startswith(first["text"].removesuffix("It ran home."))
    assert "bites" in second["text"]


def test_a_served_graph_plans_for_the_writer(server, graph_run, novelist, analepsis):
    asked = "--endpoint", novelist.url, "--planner", graph_run, "--plan-only", "--json", "--seed=1"
    printed = analepsis("generate", "novelist", "Two dinners", *asked).out
    body = {"text": "Two dinners", "planner": "graph", "seed": 1}
    assert server.call("v1/prose/plan", body).json == json.loads(printed)


def test_what_was_written_before_an_endpoint_failed_is_returned(server):
    story = story_of(server, outline=[OUTLINE[0], f"It is {REFUSED}"])
    assert "fox in a trap" in story["text"] and "failed" in story["warning"]
    assert "127.0.0.1" not in story["warning"]
    assert (story["finish_reason"], story["unwritten"]) == ("error", [2])


def test_an_endpoint_is_not_asked_again_once_the_client_has_left(server, novelist, monkeypatch):
    asked, free, answer = threading.Event(), threading.Event(), novelist.answer_to
    monkeypatch.setattr(novelist, "answer_to", lambda b: (asked.set(), free.wait(), answer(b))[2])
    with server.open("v1/prose/story", {"outline": OUTLINE, "stream": True}):
        assert asked.wait(60)
    server.until(lambda: server.metric("analepsis_open_requests") == 1)
    story_of(server, model="local", text="Go.", max_tokens=20)
    before = len(novelist.requests)
    free.set()
    story_of(server, model="local", text="Go.", max_tokens=200)
    assert len(novelist.requests) == before


def test_local_prose_is_batched_and_the_same_in_any_batch(server):
    bodies = [
        {"model": "local", "text": f"Day {n}", "seed": n, "max_tokens": 150} for n in range(8)
    ]
    alone = [story_of(server, **body) for body in bodies]
    before = server.metric('analepsis_batch_size_sum{planner="prose"}')
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda body: story_of(server, **body), bodies)) == alone
    assert server.metric('analepsis_batch_size_sum{planner="prose"}') > before + 16


def test_align_answers_as_the_command_does(server, analepsis, tmp_path):
    body = {
        "text": "Nora found a fox in a trap.\n\nIt rained. The fox ran home.",
        "outline": OUTLINE,
    }
    (tmp_path / "story.jsonl").write_text(json.dumps(body))
    printed = json.loads(analepsis("align", tmp_path / "story.jsonl", "--json").out)
    answer = server.call("v1/align", body).json
    assert answer["tells"] == printed["tells"] and len(answer["sentences"]) == 3
    assert answer["delivered"] == pytest.approx(printed["delivered"], abs=0.02)
    assert [each > 0.5 for each in answer["delivered"]] == [True, False, True]


@pytest.mark.slow
def test_prose_that_keeps_growing_outlasts_the_deadline(serving, endpoint):
    words = iter(range(10**6))

    def slowly(asked):
        threading.Event().wait(2)
        return f"{asked.rpartition(': ')[2]}. Then {next(words)} bells rang, {next(words)} of them."

    endpoint.answer = slowly
    with serving("slow", "--endpoint", endpoint.url, "--deadline", 8, no_proxy="*") as server:
        outline = [f"{name} sings" for name in ("Ann", "Bo", "Cy", "Di", "Ed")]
        assert story_of(server, outline=outline, words=75, tries=1)["finish_reason"] == "stop"


def test_a_slow_endpoint_that_keeps_answering_meets_no_deadline(serving, novelist, monkeypatch):
    answer = novelist.answer_to
    monkeypatch.setattr(novelist, "answer_to", lambda body: (time.sleep(3), answer(body))[1])
    with serving("novelist", "--endpoint", novelist.url, "--deadline", 20, no_proxy="*") as own:
        story = story_of(own, outline=[f"A {UNTELLABLE} sings"], words=30, tries=8)
    assert story["unwritten"] == [1]
