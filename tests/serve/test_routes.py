"""Every route, on a real Ray Serve."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import analepsis as api

OPENING, TITLE = "Ann’s <after> door  stuck.", "Two dinners"


def test_it_says_what_is_loaded_and_that_it_is_ready(server):
    models = server.call("v1/models").json["models"]
    assert [(m["name"], m["kind"], m["writes"]) for m in models] == [
        ("novelist", "prose", True),
        ("local", "prose", True),
        ("tiny", "bpot", True),
        ("graph", "graphplan", True),
    ]
    assert server.until(lambda: server.call("healthz").status == 200, 10)
    assert "openapi.json" in server.call("docs").text
    assert "default-src 'self'" in server.call("").headers["Content-Security-Policy"]


def test_the_routes_answer_as_generate_does(server, analepsis, trained_run, graph_run):
    cases = [
        ("bpot", trained_run, {"text": OPENING, "flashbacks": [3]}, ["--flashback", 3]),
        ("graphplan", graph_run, {"text": TITLE, "length": 3}, ["--length", 3]),
    ]
    for kind, run, body, options in cases:
        for route, only in {"plan": ["--plan-only"], "story": []}.items():
            printed = analepsis(
                "generate", run, body["text"], "--json", "--n", 2, "--seed", 5, *options, *only
            )
            answer = server.call(f"v1/{kind}/{route}", body | {"n": 2, "seed": 5}).json
            for story in answer.get("stories", ()) if kind == "graphplan" else ():
                story["title"] = TITLE  # Only the command repeats its input.
            assert answer == json.loads(printed.out)


def test_a_story_can_be_pinned_continued_guided_and_kept_from_words(server):
    pinned = {"arg0": "Bo", "verb": "had left", "arg1": ""}
    body = {"text": OPENING, "sentences": [OPENING, "She  kicked it."], "guided": True}
    answer = server.call("v1/bpot/story", body | {"events": [None, None, pinned]}).json
    [story] = answer["stories"]
    assert story["sentences"][:2] == body["sentences"] and len(story["sentences"]) == 3
    assert [event["verb"] for event in story["events"][1:]] == ["kicked", "had left"]
    again = body | {"events": [None, None, pinned], "seed": answer["seed"]}
    assert server.call("v1/bpot/story", again).json == answer
    seeded = again | {"seed": 1}
    [story] = server.call("v1/bpot/story", seeded).json["stories"]
    word = story["sentences"][2].split()[0].strip(".,")
    [other] = server.call("v1/bpot/story", seeded | {"banned_words": [word]}).json["stories"]
    assert word not in other["sentences"][2].replace(".", " ").split()


def test_a_plan_can_branch_at_the_next_events(server, graph_run):
    first = server.call("v1/graphplan/plan", {"text": TITLE, "seed": 1}).json["plans"][0][
        "phrases"
    ][0]
    offered = server.call(
        "v1/graphplan/next", {"text": TITLE, "phrases": [first], "lambda": 0.2}
    ).json
    assert offered == api.load(graph_run).next(TITLE, [first], decay=0.2).model_dump(
        exclude_none=True
    )
    openers = server.call("v1/graphplan/next", {"text": TITLE}).json
    assert openers == api.load(graph_run).next(TITLE).model_dump(exclude_none=True)
    finished = server.call("v1/graphplan/next", {"text": TITLE, "phrases": [first], "length": 50})
    assert finished.json["choices"] == [] and "a plan of 50" in finished.json["warning"]
    chosen = [first, offered["choices"][-1]["phrase"]]
    body = {"text": TITLE, "phrases": chosen, "sentences": ["It  began."]}
    [story] = server.call("v1/graphplan/story", body).json["stories"]
    assert (story["phrases"], story["sentences"][0]) == (chosen, "It  began.")


@pytest.mark.parametrize("kind", ["bpot", "graphplan"])
def test_a_stream_sends_the_plan_then_each_sentence_then_the_whole(server, kind):
    body = {"text": TITLE, "length": 3, "n": 2, "seed": 2}
    reply, whole = (server.call(f"v1/{kind}/story", body | {"stream": s}) for s in (True, False))
    assert reply.headers["Content-Type"].startswith("text/event-stream")
    assert [name for name, _ in reply.events] == ["plan"] * 2 + ["sentence"] * 6 + ["done"]
    assert reply.events[-1][1] == whole.json
    for index, story in enumerate(whole.json["stories"]):
        own = [data for name, data in reply.events if name == "sentence" and data["index"] == index]
        assert [(d["number"], d["text"]) for d in own] == [*enumerate(story["sentences"], 1)]


def test_a_seeded_answer_is_the_same_alone_and_in_a_batch(server):
    bodies = [
        {"text": f"Story {n} began.", "seed": n, "length": 2 + n % 3, "story_temperature": n % 2}
        for n in range(8)
    ]
    alone = [server.call("v1/bpot/story", body).json for body in bodies]
    before = server.metric('analepsis_batch_size_sum{planner="bpot"}')
    with ThreadPoolExecutor(8) as pool:
        assert [
            r.json for r in pool.map(lambda b: server.call("v1/bpot/story", b), bodies)
        ] == alone
    assert server.metric('analepsis_batch_size_sum{planner="bpot"}') > before + 16


@pytest.mark.parametrize(
    ("route", "body", "status", "field", "words"),
    [
        ("bpot/story", {}, 422, "text", "required"),
        ("bpot/story", {"text": "x" * 100_000}, 422, "text", "2000"),
        ("bpot/story", {"text": " ", "stream": True}, 422, "text", "empty"),
        ("bpot/story", {"text": "語" * 900}, 422, None, "do not fit"),
        ("bpot/story", {"text": "\ud800"}, 422, "text", "string"),
        ("bpot/story", {"text": "Hi.", "flashback": [2]}, 422, "flashback", "'flashbacks'"),
        ("bpot/story", {"text": "Hi.", "k" * 9999: 1}, 422, "k" * 40, "no field"),
        ("bpot/story", {"text": "Hi.", "flashbacks": [1]}, 422, "flashbacks", "from 2"),
        ("bpot/story", {"text": "Hi.", "n": 17}, 422, "n", "16"),
        ("bpot/story", {"text": "Hi.", "model": "graph"}, 404, "model", "tiny"),
        ("bpot/plan", {"text": "Hi.", "order": ["later"]}, 422, "order.0", "'before'"),
        ("bpot/plan", b'{"text": "Hi.", "temperature": NaN}', 422, "temperature", "finite"),
        ("bpot/plan", b'{"text": ', 422, None, "not valid JSON"),
        ("bpot/plan", b"\xff\xfe\xfd", 422, None, "JSON"),
        ("bpot/plan", b"[" * 100_000, 422, None, "JSON"),
        ("bpot/plan", [1], 422, None, "JSON object"),
        ("bpot/plan", b" " * 300_000, 413, None, "262,144"),
        ("bpot/plan", iter([b" " * 100_000] * 3), 413, None, "262,144"),
        ("bpot/plan", None, 405, None, "Method"),
        ("graphplan/plan", {"text": "Hi", "phrases": ["zzz"]}, 422, None, "nearest"),
        ("bpot/story", {"text": "Hi.", "model": "local"}, 404, "model", "/v1/prose/"),
        ("prose/story", {}, 422, "text", "empty"),
        ("prose/story", {"outline": 3}, 422, "outline", "string"),
        ("prose/story", {"outline": ["Go"] * 101}, 422, "outline", "100 events"),
        (
            "prose/story",
            {"outline": ["Go"], "passages": ["A.", None]},
            422,
            "passages",
            "each event",
        ),
        ("prose/story", {"text": "Hi", "words": 9000, "n": 3}, 422, "words", "20,000"),
        (
            "prose/story",
            {"text": "Hi", "endpoint": "http://127.0.0.1:1"},
            422,
            "endpoint",
            "no field",
        ),
        ("prose/story", {"text": "Hi", "planner": "starter"}, 404, "planner", "tiny, graph"),
        ("prose/story", {"outline": ["It is forbidden"]}, 502, None, "failed"),
        ("align", {"text": " ", "outline": ["Go"]}, 422, "text", "empty"),
        ("graphplan/nothing", {"text": "Hi"}, 404, None, "no such route"),
    ],
    ids=lambda value: str(value)[:24] if isinstance(value, str | int) else "",
)
def test_every_error_has_one_shape_and_echoes_little(server, route, body, status, field, words):
    reply = server.call(f"v1/{route}", body)
    assert reply.refused(status, field, words), reply


def test_only_the_named_origin_may_call_from_a_browser(server):
    def allowed(origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        reply = server.call("v1/bpot/story", headers=headers, method="OPTIONS")
        return reply.headers["Access-Control-Allow-Origin"]

    assert (allowed("http://app.test"), allowed("http://other.test")) == ("http://app.test", None)


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_answer_off_the_spec(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", server.url + "openapi.json"]
    options = [
        "--checks",
        checks,
        "--max-examples",
        "25",
        "--seed",
        "0",
        "--request-timeout",
        "120",
    ]
    options += ["--phases", "fuzzing", "--workers", "4", "--suppress-health-check", "all"]
    ran = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0 and "Tested: 11" in ran.stdout, ran.stdout
