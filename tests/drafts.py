"""Planning and writing with bare networks, for tests below the level of a request."""

from dataclasses import replace

from planners.decoding import LocalEngine, SamplingParams
from planners.draft import SKETCH, STORY, Draft
from planners.scoring import score
from planners.writing import plan_then_write
from stories.prompt import Prompt


def draft(text, plan, temperature=0, seed=0, sampling=None, **more):
    """From an opening, or from a story's."""
    text = text if isinstance(text, str) else text.sentences[0]
    sampling = sampling or SamplingParams(temperature)
    return Draft(Prompt(text=text, kind="opening"), plan, [text], seed, sampling, sampling, **more)


def planned(model, drafts, engine=None):
    """Each draft's sketch, and its tokens."""
    drafts = [replace(each, writing=None) for each in drafts]
    samples = plan_then_write(model.format, engine or LocalEngine(model), drafts)
    return [(sample.plan, sample.outputs.get(SKETCH)) for sample in samples]


def written(model, drafts, engine=None):
    samples = plan_then_write(model.format, engine or LocalEngine(model), drafts)
    return [(sample.story.sentences, sample.outputs[STORY]) for sample in samples]


def sketch_output(model, story):
    return model.format.sketch_output(model.format.blank(model.format.prompt_for(story)))


def score_stories(model, stories):
    return score(model.story_model, list(map(model.format.story_output, stories)))
