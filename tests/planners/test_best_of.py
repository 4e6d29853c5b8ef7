import json

import pytest

import analepsis as api
from planners.best_of import merit
from planners.critic.model import load_critic
from planners.request import GenerationRequest
from planners.results import show_story
from stories.story import Event, Story

SHORT = {"length": 2, "seed": 3}


@pytest.fixture(scope="module")
def model(trained_run):
    return api.load(trained_run)


def test_the_best_candidate_is_returned_and_the_first_is_the_plain_story(model):
    options = SHORT | {"story_temperature": 1.0}
    [request] = model.prepare([GenerationRequest.parse("bpot", "Ann ran.", best_of=4, **options)])
    candidates = [story for story, _ in model.generate([[each] for each in request])]
    assert candidates[0].sentences == model.write("Ann ran.", **options).sentences
    assert len({story.text for story in candidates}) == 4

    best = model.write("Ann ran.", best_of=4, **options)
    assert best == max(candidates, key=lambda s: merit(s, model._verbs_used(request[0], s)))
    assert best.critic == pytest.approx(load_critic().rate([best])[0].critic, abs=1e-3)
    assert model.write("Ann ran.", **options).critic is None


def test_obeying_the_order_and_the_plan_comes_before_the_critic():
    def story(delivered, critic):
        return Story(
            sentences=["A.", "B."], order=["after"], delivered_order=[delivered], critic=critic
        )

    best = merit(story("after", -1), [True])
    assert best > merit(story("before", 2), [True]) and best > merit(story("after", 2), [False])
    assert best < merit(story("after", 0), [True])


def test_a_listener_hears_only_the_winner(model):
    heard = []

    class Listener:
        on_plan = on_sentences = heard.append

    [request] = model.prepare([GenerationRequest.parse("bpot", "Ann ran.", best_of=3, **SHORT)])
    [(story, plan)] = model.generate([request], streams=[Listener()])
    assert heard == [plan, story.sentences]


def test_the_command_gives_each_story_its_score(analepsis, trained_run, graph_run):
    for run in (trained_run, graph_run):
        options = "--best-of", 2, "--n", 2, "--length", 2, "--json"
        stories = json.loads(analepsis("generate", run, "Ann ran.", *options).out)["stories"]
        assert [type(story["critic"]) for story in stories] == [float, float]
    greedy = analepsis("generate", trained_run, "Ann ran.", "--best-of", 2, "--temperature", 0)
    assert greedy.refused("best_of", "temperature")
    assert stories[0]["title"] == "Ann ran."  # So that `rate` reads it as the critic did.


def test_a_whole_plan_leaves_nothing_to_choose_from(trained_run, graph_run):
    for model in map(api.load, (trained_run, graph_run)):
        with pytest.raises(api.UserError, match="story_temperature"):
            model.write("Ann ran.", model.plan("Ann ran.", **SHORT), best_of=2)


def test_what_was_asked_and_what_was_delivered_are_shown_apart(model):
    told = ["Ann ran home.", "She opened the door.", "She had lost her keys.", "She sat."]
    events = [Event(verb="ran")] * 5
    story = model.write(told[0], sentences=told[1:], events=events, flashbacks=[2], seed=0)
    assert (story.flashbacks, story.delivered_flashbacks[:1]) == ([2], [3])
    shown = show_story(story, story.sketch)
    assert "door.  [flashback: asked for, not delivered]" in shown
    assert "keys.  [flashback: not asked for]" in shown
