"""A written story says where it falls short of what was asked."""

import json

import pytest

import analepsis as api
from planners.bpot.pipeline import BpotPipeline
from planners.models.manifest import Manifest
from planners.results import json_answer
from planners.writer import Writer
from serve.chat_answers import ChatAnswer
from stories.story import Event, Sketch
from stories.words import tells


def test_a_sentence_that_reaches_the_token_limit_gets_no_full_stop(tiny, monkeypatch):
    monkeypatch.setattr("planners.formats.format.MAX_SENTENCE", 2)
    story = BpotPipeline(tiny).write("Al ran.", length=2, seed=0)
    assert story.finish_reason == "length" and story.sentences[1].endswith("…")
    kept = BpotPipeline(tiny).write("Al ran.", length=2, sentences=["He fell on the hard floor."])
    assert kept.finish_reason == "stop"


def test_no_sentence_of_a_long_story_repeats(tiny_causal, monkeypatch):
    monkeypatch.setattr("planners.formats.format.MAX_SENTENCE", 3)
    plan = Sketch(events=[Event(arg0="Al", verb="ran")] * 12, order=["before"] * 11)
    assert len(set(BpotPipeline(tiny_causal).write("Al ran.", plan).sentences)) == 12


def test_the_answer_names_each_event_that_was_not_written(analepsis, trained_run):
    pins = "--pin", "2=She | sold | a zebra", "--pin", "3=She | fed | the cat", "--length", 3
    told = "--sentence", "She fed a goat.", "--sentence", "She fed her cats."
    answer = json.loads(analepsis("generate", trained_run, "Al ran.", *pins, *told, "--json").out)
    assert answer["stories"][0]["unwritten"] == [2]
    assert (
        "goat.  [event not written]"
        in analepsis("generate", trained_run, "Al ran.", *pins, *told).out
    )


def test_a_ban_leaves_the_event_of_the_users_opening_alone(tiny):
    pipeline = BpotPipeline(tiny)
    [event, _] = pipeline.plan("Al ran.", length=2, seed=0).events
    banned = str(event).replace("|", " ").split()
    assert pipeline.plan("Al ran.", length=2, seed=0, banned_words=banned).events[0] == event


def test_a_model_without_a_plan_samples_its_words():
    manifest = Manifest(kind="bpot", input="opening", length=2, plan="none")
    pipeline = BpotPipeline(Writer.from_backbone("tiny", manifest))
    assert len({story.text for story in pipeline.write("Al ran.", n=2, seed=0)}) == 2
    assert len({s.text for s in pipeline.write("Al ran.", n=2, story_temperature=0)}) == 1


@pytest.mark.slow
def test_the_starter_keeps_to_a_plan_of_fifty_events():
    events = [None] * 33 + ["Maya | bought | a telescope"]
    story = api.load("starter").write("Maya moved to the coast.", length=50, events=events, seed=0)
    assert len(set(story.sentences)) == 50 and "telescope" in story.sentences[33]
    assert len(story.unwritten) <= 2


@pytest.mark.parametrize(
    ("sentence", "is_told"),
    [
        ("Maya had to sell the telescope.", True),
        ("Maya sold her old car.", False),
        ("Maya never sold her old telescope.", False),
        ("Maya kept her old telescope.", False),
    ],
)
def test_an_event_is_told_by_its_verb_and_its_object(sentence, is_told):
    assert tells(sentence, Event.parse("Maya | sold | her old telescope")) == is_told


def test_graphplan_and_the_chat_route_say_so_too(graph_run, monkeypatch):
    monkeypatch.setattr("planners.formats.format.MAX_SENTENCE", 2)
    results = api.load(graph_run).write_with_plans("A cake", length=3, seed=0)
    [choice] = ChatAnswer("m", 0, [], False).whole(json_answer(results, 0), {})["choices"]
    assert choice["finish_reason"] == "length" and choice["unwritten"]
