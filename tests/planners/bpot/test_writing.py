import json
import shutil
import subprocess
import sys

import pytest

import analepsis as api
from planners.bpot.sketches import requested_sketch
from planners.request import BpotOptions


@pytest.fixture(scope="module")
def model(trained_run):
    return api.load(trained_run / "model")


def test_a_story_has_the_order_asked_for_and_its_opening_verbatim(model):
    opening = "  Terry’s <after> sign  fell </s>"
    story = model.write(opening, order=["before", "before", "after", "before"], seed=1)
    assert story.sentences[0] == opening and story.text.startswith(opening)
    assert (len(story.sentences), len(story.events), story.flashbacks) == (5, 5, [4])


def test_write_follows_the_plan_of_the_same_seed_and_an_edited_one(model):
    plan = model.plan("Ann ran.", flashbacks=[3], seed=4)
    assert model.write("Ann ran.", flashbacks=[3], seed=4).sketch == plan
    plan.events[1], plan.events[2] = api.Event(arg0="Bo", verb="sang"), None
    story = model.write("Ann ran.", plan=plan, seed=4)
    assert story.events[1].verb == "sang" and story.events[2].verb
    assert story.events[3:] == plan.events[3:]


def test_a_list_gives_what_each_input_gives_alone(model):
    texts = ["Ann ran.", "The rain had not stopped for days."]
    assert model.write(texts, seed=2) == [model.write(text, seed=2) for text in texts]
    alternatives = model.plan(texts, n=2, seed=2)
    assert alternatives[0][0] == model.plan(texts[0], seed=2) != alternatives[0][1]
    assert model.write([]) == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((None, None, None), "bbbb"),
        ((None, [2, 4], None), "abab"),
        ((None, [7], None), "bbbbba"),
        ((None, None, 1), ""),
        (("After, <vague>", None, 3), "av"),
    ],
)
def test_the_order_that_arguments_come_to(arguments, expected):
    order, flashbacks, length = arguments
    sketch = requested_sketch(BpotOptions.read(order=order, flashbacks=flashbacks), length, 5)
    assert "".join(label[0] for label in sketch.order) == expected


def test_generate_prints_one_answer_for_each_line(analepsis, trained_run, model, tmp_path):
    (tmp_path / "in.txt").write_text("Ann ran.\r\n\r\nBo sang.\r\n", encoding="utf-16")
    options = ["--json", "--n", 2, "--seed", 3, "--length", 3]
    result = analepsis("generate", trained_run, "--input", tmp_path / "in.txt", *options)
    answers = [json.loads(line) for line in result.out.splitlines()]
    assert [answer["seed"] for answer in answers] == [3, 3]
    assert list(answers[1]["stories"][0]) == [
        "text",
        "sentences",
        "events",
        "order",
        "unwritten",
        "finish_reason",
    ]
    expected = model.write("Bo sang.", n=2, seed=3, length=3)
    assert [story["text"] for story in answers[1]["stories"]] == [story.text for story in expected]


def test_generate_marks_the_flashback(analepsis, trained_run):
    lines = analepsis("generate", trained_run, "Ann ran.", "--flashback", 3).out.splitlines()
    assert [line[:5] for line in lines if "[flashback: asked for" in line] == ["  3. "]
    plans = analepsis("generate", trained_run, "Ann ran.", "--plan-only", "--json").out
    assert list(json.loads(plans)["plans"][0]) == ["events", "order"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["Ann ran.", "--order", "before,later"], ["'later'", "before, after or vague"]),
        (["Ann ran.", "--order", "after", "--length", "5"], ["2 sentences", "length 5"]),
        (["Ann ran.", "--flashback", "1"], ["from 2"]),
        (["Ann ran.", "--flashback", "4", "--length", "3"], ["from 2 to 3"]),
        (["Ann ran.", "--length", "100000000000"], ["length", "100"]),
        (["Ann ran.", "--n", "0"], ["n must be"]),
        (["Ann ran.", "--temperature", "nan"], ["temperature"]),
        (["Ann ran.", "--device", "abacus"], ["'abacus'"]),
        (["x" * 2001], ["2,001 characters"]),
        (["語" * 900], ["do not fit"]),
        ([" "], ["empty"]),
        ([], ["TEXT or --input"]),
    ],
    ids=lambda value: "".join(value[-1:])[:20],
)
def test_a_wrong_request_is_refused(analepsis, trained_run, arguments, words):
    result = analepsis("generate", trained_run, *arguments)
    assert result.refused(*words), result


def test_a_wrong_newer_or_damaged_model_folder_is_refused(analepsis, trained_run, tmp_path):
    assert analepsis("generate", tmp_path, "Hi.").refused("no manifest.json")
    folder = shutil.copytree(trained_run / "model", tmp_path / "model")
    (folder / "sketch" / "tokenizer.json").unlink()
    (folder / "sketch" / "tokenizer_config.json").unlink()
    assert analepsis("generate", folder, "Hi.").refused("sketch", "no tokenizer.json")
    (folder / "story" / "model.safetensors").write_bytes(b"cut short")
    assert analepsis("generate", folder, "Hi.").refused("Cannot load", "story")
    (folder / "manifest.json").write_text('{"format": 99}')
    assert analepsis("generate", folder, "Hi.").refused("format 99", "Upgrade")


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import analepsis.cli", {"torch", "ray", "spacy", "pydantic", "transformers"}),
        ("import serve.application", {"torch", "spacy", "transformers"}),
        (
            "import analepsis; analepsis.load(sys.argv[1]).write('Hi.')",
            {"ray", "deepspeed", "spacy"},
        ),
    ],
)
def test_only_what_is_needed_is_imported(trained_run, code, unwanted):
    script = f"import sys; {code}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, trained_run], text=True)
    assert unwanted & set(modules.split()) == set()
