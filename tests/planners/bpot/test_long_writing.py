"""Stories longer than the training ones, and text of the wrong kind."""

import warnings
from types import SimpleNamespace

import pytest

import analepsis as api
from planners.bpot.pipeline import BpotPipeline
from planners.request import GenerationRequest
from planners.sequences import with_given
from stories.story import Event, Sketch

ORDER = ["after" if number == 9 else "before" for number in range(2, 16)]
PLAN = Sketch(events=[Event(arg0="Al", verb=f"did{n}") for n in range(1, 16)], order=ORDER)


@pytest.fixture
def forgetful(monkeypatch):
    """A writer that, like a trained one, loses its place in more events than it has ever seen."""

    def read_sentences(format, draft, output):
        skip, plan = 2 if len(draft.plan.events) > 5 else 0, draft.plan
        told = [
            f"Al {'had ' * (label == 'after')}{event.verb}."
            for label, event in zip([None, *plan.order], plan.events, strict=True)
        ]
        return with_given(draft.sentences, [*told[skip:], *told[:skip]])

    monkeypatch.setattr("planners.formats.format.MAX_SENTENCE", 2)
    monkeypatch.setattr("planners.formats.format.Format.read_sentences", read_sentences)
    monkeypatch.setattr("planners.pipeline.with_delivered_order", lambda stories: stories)


@pytest.mark.parametrize("kept", [0, 7, 13])
@pytest.mark.parametrize("input", ["opening", "prompt"])
def test_each_sentence_of_a_long_story_tells_its_own_event(new_model, forgetful, input, kept):
    expected = [f"Al {'had ' * (n == 9)}did{n}." for n in range(1, 16)]
    expected[1:kept] = [sentence.replace(" ", "  ") for sentence in expected[1:kept]]
    pipeline = BpotPipeline(new_model(input=input))
    story = pipeline.write("Al did1.", PLAN, sentences=expected[:kept])
    assert (story.sentences, story.flashbacks) == (expected, [9])


def test_one_sentence_of_a_long_story_is_written_between_kept_ones(tiny):
    kept = [None if number == 8 else f"Al did{number}." for number in range(1, 16)]
    plan = Sketch(events=PLAN.events, order=["before"] * 14)
    sentences = BpotPipeline(tiny).write(kept[0], plan, sentences=kept).sentences
    assert sentences[7] and [*sentences[:7], None, *sentences[8:]] == kept


def test_a_listener_hears_a_long_story_grow_from_its_start(tiny):
    heard = []
    listener = SimpleNamespace(on_plan=id, on_sentences=heard.append)
    plan = Sketch(events=PLAN.events[:7], order=ORDER[:6])
    request = GenerationRequest.parse("bpot", "Al ran.", plan)
    pipeline = BpotPipeline(tiny)
    [(story, _)] = pipeline.generate(pipeline.prepare([request]), streams=[listener])
    assert all(so_far == story.sentences[: len(so_far)] for so_far in heard)
    assert heard == sorted(heard, key=len) and {*map(len, heard)} == {*range(1, 8)}


def test_a_title_for_a_model_that_takes_openings_gets_a_warning(analepsis, trained_run):
    model = api.load(trained_run)
    assert model.manifest.longest == 5
    with pytest.warns(UserWarning, match="'Lost keys' looks like a title"):
        model.plan(["Al ran.", "Lost keys"], length=2)
    with warnings.catch_warnings(action="error", category=UserWarning):
        model.plan("“Al ran!”", length=2)
        model.plan("Al ran and", length=2, input_kind="opening")
    result = analepsis("generate", trained_run, "Lost keys", "--length", 2, "--plan-only")
    assert result.status == 0 and "Warning: 'Lost keys' looks like a title" in result.err
