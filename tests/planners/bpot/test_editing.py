import json
import re

import pytest

import analepsis as api
from planners.bpot.pipeline import BpotPipeline

EVENT = api.Event(arg0="Bo", verb="had left", arg1="the keys")


@pytest.fixture(scope="module")
def model(trained_run):
    return api.load(trained_run)


def test_any_events_can_be_pinned_in_any_form(model):
    pins = [None, "Bo | had left | the keys", None, EVENT.model_dump()]
    events = model.write("Ann ran.", events=pins, length=5, seed=0).events
    assert events[1] == events[3] == EVENT and events[2].verb and events[4].verb
    assert len(model.plan("Ann ran.", events=pins).events) == 4


@pytest.mark.parametrize("opening", [[], ["Ann  ran."]], ids=["without", "with the opening"])
def test_the_story_so_far_is_kept_verbatim_and_its_events_are_planned_from(model, opening):
    so_far = [*opening, "She  dropped her <after> keys."]
    story = model.write("Ann  ran.", sentences=so_far, length=4, seed=0)
    assert story.sentences[:2] == ["Ann  ran.", so_far[-1]] and len(story.sentences) == 4
    assert (story.events[1].arg0, story.events[1].verb) == ("She", "dropped")
    assert len(model.write("Ann ran.", sentences=["She fell."] * 5).sentences) == 7


@pytest.mark.parametrize("backbone", ["tiny", "tiny_causal"])
@pytest.mark.parametrize("options", [{}, {"beams": 2}, {"best_of": 2}])
def test_sentences_are_written_between_kept_ones(request, backbone, options):
    model = BpotPipeline(request.getfixturevalue(backbone))
    kept = ["Ann  ran.", None, "She  dropped her keys.", None, "She went home."]
    story = model.write("Ann  ran.", sentences=kept, length=5, seed=0, **options)
    assert story.sentences[::2] == kept[::2] and all(story.sentences)
    assert [event.verb for event in story.events[2::2]] == ["dropped", "went"]
    again = model.write("Ann  ran.", story.sketch, sentences=story.sentences[:3], seed=0)
    between = model.write("Ann  ran.", story.sketch, sentences=[*story.sentences[:3], None, "End."])
    assert between.sentences == [*again.sentences[:4], "End."]


@pytest.mark.parametrize("options", [{}, {"beams": 2}, {"story_temperature": 1, "top_p": 0.5}])
def test_banned_words_are_in_neither_the_plan_nor_the_story(model, options):
    def words(**more):
        story = model.write("Ann ran.", length=3, seed=0, **options, **more)
        written = f"{story.sentences[1:]} {[*map(str, story.events[1:])]}"
        return set(re.findall(r"\w+", written.lower()))

    banned = sorted(words())[:200]
    assert banned and not words(banned_words=[word.upper() for word in banned]) & set(banned)


def test_each_stage_has_its_own_temperature(model):
    first, second = model.write("Ann ran.", n=2, seed=0, temperature=0, story_temperature=1)
    assert first.events == second.events and first.sentences != second.sentences


def test_generate_follows_an_edited_plan_file_and_pins(analepsis, trained_run, tmp_path):
    printed = analepsis(
        "generate", trained_run, "Ann ran.", "--plan-only", "--json", "--pin", "-1=ran"
    )
    answer = json.loads(printed.out)
    events = answer["plans"][0]["events"]
    assert events[4] == {"arg0": "", "verb": "ran", "arg1": ""}
    events[2] = EVENT.model_dump()
    (tmp_path / "plan.json").write_text(json.dumps(answer, indent=2), encoding="utf-8-sig")
    result = analepsis(
        "generate", trained_run, "Ann ran.", "--plan", tmp_path / "plan.json", "--json"
    )
    assert json.loads(result.out)["stories"][0]["events"] == events


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"events": [None] * 4, "length": 3}, "4 events for 3 sentences"),
        ({"events": [{"subject": "Bo"}]}, "event is not valid"),
        ({"events": ["a | b | c | d"]}, "not an event"),
        ({"sentences": ["A.", "B.", "C."], "length": 2}, "length must be from 4"),
        ({"sentences": "She fell."}, "sentences must be a valid list"),
        ({"sentences": ["She fell.", " "]}, "Sentence 2 is empty"),
        ({"banned_words": "dog"}, "banned_words must be a valid list"),
        ({"beams": 2, "temperature": 1, "story_temperature": 1}, "temperature of 0"),
        ({"top_k": 5, "temperature": 0}, "temperature above 0"),
        ({"top_p": 0}, "top_p"),
        ({"story_temperature": -1}, "^story_temperature must"),
        ({"story_temperature": 1e-9}, "^story_temperature must"),
    ],
)
def test_a_wrong_edit_is_refused(model, options, words):
    with pytest.raises(api.UserError, match=words):
        model.write("Ann ran.", **options)
