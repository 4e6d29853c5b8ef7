"""A trained BPOT model, as `analepsis.load` returns it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

from basics.errors import UserError, excerpt
from planners.bpot.sketches import requested_sketch
from planners.constraints import has_stop
from planners.draft import Draft, Sample
from planners.graphplan.pipeline import GraphPlan
from planners.models.manifest import MAX_USUAL_LENGTH
from planners.pipeline import TEMPERATURE, Candidate, StoryPipeline, draft_of
from planners.request import GenerationRequest, check_range, default_length
from planners.results import Generation
from planners.writer import Writer
from stories.annotation import events_of
from stories.prompt import Prompt
from stories.readers.normalisation import clean
from stories.story import Sketch, Story
from stories.words import tells, verbs_used


class BpotPipeline(StoryPipeline):
    def __init__(self, model: Writer) -> None:
        self.model, self.manifest, self.device = model, model.manifest, model.story_model.device

    def input_warning(self, requests: Sequence[GenerationRequest]) -> str | None:
        titles = [
            each.text for each in requests if not (each.input_kind or has_stop(clean(each.text)))
        ]
        if self.manifest.input != "opening" or not titles:
            return None
        return (
            f"{excerpt(titles[0])} looks like a title, and this model takes it for the story's "
            "first sentence. Give it a whole sentence, or train a model with input=any."
        )

    def _candidates(self, requests: Sequence[GenerationRequest]) -> list[Candidate]:
        candidates, open_graph = [], lru_cache(GraphPlan.open)
        for request in map(self._with_defaults, requests):
            self._check_options(request)
            draft = self._draft(request)
            is_open = self.model.format.plans and None in draft.plan.events
            request.check_rivals(plans_vary=is_open and bool(request.temperature))
            if request.graph is not None:
                guide = partial(_coherence, open_graph(request.graph), draft.prompt.text)
                draft = replace(draft, guide=guide if is_open else None)
            candidates += [Candidate(r, replace(draft, seed=r.seed)) for r in request.split()]
        return candidates

    def _with_defaults(self, request: GenerationRequest) -> GenerationRequest:
        usual = TEMPERATURE if request.beams == 1 else 0.0
        if request.temperature is None:
            request = request.replace(temperature=usual)
        if request.story_temperature is None:
            request = request.replace(story_temperature=0.0 if self.model.format.plans else usual)
        request = request.replace(input_kind=self._input_kind(request))
        # The story so far may or may not start with the opening.
        starts = [clean(each or "") for each in request.sentences[:1]] == [clean(request.text)]
        if request.input_kind == "opening" and starts:
            return request.replace(sentences=request.sentences[1:])
        return request

    def _input_kind(self, request: GenerationRequest) -> str:
        takes, asked = self.manifest.input, request.input_kind
        if takes == "any":
            return asked or ("opening" if has_stop(clean(request.text)) else "title")
        if asked and (asked == "opening") != (takes == "opening"):
            raise UserError(f"This model writes from {takes}s, not {asked}s.", "input_kind")
        return takes

    def _check_options(self, request: GenerationRequest) -> None:
        temperature, plans = request.temperature or 0.0, self.model.format.plans
        story_temperature = temperature if request.plan_only else request.story_temperature
        request.check_sampling(temperature, story_temperature)
        if request.plan_only and not plans:
            raise UserError("This model was trained with plan=none, so it has no plan to show.")
        if request.graph is not None and not (temperature and plans):
            problem = "the temperature cannot be 0" if plans else "the model needs a plan"
            raise UserError(f"A graph chooses among sampled sketches, so {problem}.", "guided")

    def _draft(self, request: GenerationRequest) -> Draft:
        """The requested sketch with the events of the story so far, if the model can follow it."""
        format, style = self.model.format, self.manifest.plan
        prompt = Prompt(text=clean(request.text), kind=request.input_kind or "prompt")
        written = prompt.first + len(request.sentences)
        usual = default_length(self.manifest.length, written)
        sketch = request.plan or requested_sketch(request, request.length, usual)
        assert isinstance(sketch, Sketch)
        check_range("length", len(sketch.events), max(1, written))
        if style != "sketch" and "after" in sketch.order:
            raise UserError(f"A model trained with plan={style} takes no flashbacks.", "order")
        if style == "none" and any(sketch.events):
            raise UserError("A model trained with plan=none takes no events.", "events")
        kept = {at: clean(s) for at, s in enumerate(request.sentences, start=prompt.first) if s}
        if format.plans and any(sketch.events[at] is None for at in kept):
            found = dict(zip(kept, events_of(list(kept.values())), strict=True))
            sketch = sketch.filled_from(list(map(found.get, range(len(sketch.events)))))
        draft = draft_of(request, prompt, sketch, vary_verbs=True, said=(), window=self._window)
        if not format.fits(draft):
            raise UserError(
                f"The text and its plan do not fit the model's {format.positions} positions. "
                "Shorten them, or ask for fewer sentences."
            )
        return draft

    @property
    def _window(self) -> int | None:
        """An older model knows only its median length, and not even that if it reached the cap."""
        longest, median = self.manifest.longest, self.manifest.length
        is_known = self.model.format.plans and (longest or median < MAX_USUAL_LENGTH)
        return max(2, longest or median) if is_known else None

    def _result(self, candidate: Candidate, sample: Sample | None) -> Generation:
        assert sample is not None and candidate.draft is not None
        if (story := sample.story) is None:
            return Generation(None, sample.plan)
        given, request = dict(enumerate(candidate.draft.sentences)), candidate.request
        pins = dict(enumerate(request.events or ()))
        story.prompt = story.prompt and request.text
        story.order = story.order if self.manifest.plan == "sketch" else None
        # The event of a given sentence only describes it, unless it was pinned.
        story.unwritten = [
            at + 1
            for at, event in enumerate(story.events or ())
            if (pins.get(at) or not given.get(at)) and not tells(story.sentences[at], event)
        ]
        return Generation(story, sample.plan)

    def _verbs_used(self, candidate: Candidate, story: Story) -> list[bool]:
        given = dict(enumerate(candidate.draft.sentences if candidate.draft else ()))
        verbs = {at: event.verb for at, event in enumerate(story.events or ()) if not given.get(at)}
        return verbs_used(list(verbs.values()), [story.sentences[at] for at in verbs])


def _coherence(graph: GraphPlan, text: str, sketch: Sketch) -> tuple[bool, float]:
    """GraphPlan prefers a sketch with no exclusive pair of events, and then the highest eq. 3."""
    scores, clashes = graph.event_graphs.score_sketch(text, sketch, graph.decay)
    return not clashes, sum(scores)
