"""A trained BPOT model, as `analepsis.load` returns it."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain, islice

from basics.errors import UserError, excerpt
from basics.seeds import derive
from planners.bpot.long_stories import plan_in_windows, write_in_windows
from planners.bpot.model import Bpot
from planners.bpot.sketches import requested_sketch
from planners.constraints import has_stop
from planners.decoding import PrefixCache
from planners.graphplan.pipeline import GraphPlan
from planners.pipeline import StoryPipeline
from planners.request import GenerationRequest, check_range, default_length
from stories.annotation import events_of
from stories.metrics.text import tells, verbs_used
from stories.story import Sketch, Story

TEMPERATURE = 0.7
"""The default for sketches, and for a writer that has none, which would loop if it were greedy.
With beam search the default is 0."""
GUIDED_CANDIDATES = 8


class BpotPipeline(StoryPipeline):
    def __init__(self, model: Bpot) -> None:
        self.model, self.manifest, self.device = model, model.manifest, model.story_model.device

    def input_warning(self, requests: Sequence[GenerationRequest]) -> str | None:
        titles = [each.text for each in requests if not (each.input_kind or has_stop(each.text))]
        if self.manifest.input != "opening" or not titles:
            return None
        return (
            f"{excerpt(titles[0])} looks like a title, and this model takes it for the story's "
            "first sentence. Give it a whole sentence, or train a model with input=any."
        )

    def _prepare(self, requests: Sequence[GenerationRequest]) -> list[GenerationRequest]:
        prepared, open_graph = [], lru_cache(GraphPlan.open)
        for request in map(self._with_defaults, requests):
            self._check_options(request)
            graph = None if request.graph is None else open_graph(request.graph)
            sketch = self._sketch(request)
            is_open = self.model.plans and None in sketch.events
            request.check_rivals(plans_vary=is_open and bool(request.temperature))
            prepared += request.replace(plan=sketch, graph=graph).split()
        return prepared

    def _with_defaults(self, request: GenerationRequest) -> GenerationRequest:
        usual = TEMPERATURE if request.beams == 1 else 0.0
        if request.temperature is None:
            request = request.replace(temperature=usual)
        if request.story_temperature is None:
            request = request.replace(story_temperature=0.0 if self.model.plans else usual)
        request = request.replace(input_kind=self._input_kind(request))
        if request.input_kind == "opening":
            # The story so far may or may not start with the opening.
            start = int(request.sentences[:1] == [request.text])
            typed = [request.typed_text, *request.typed_sentences[start:]]
            request = request.replace(sentences=request.sentences[start:], typed_sentences=typed)
        return request.replace(vary_verbs=True)

    def _input_kind(self, request: GenerationRequest) -> str:
        takes, asked = self.manifest.input, request.input_kind
        if takes == "any":
            return asked or ("opening" if has_stop(request.text) else "title")
        if asked and (asked == "opening") != (takes == "opening"):
            raise UserError(f"This model writes from {takes}s, not {asked}s.", "input_kind")
        return takes

    def _check_options(self, request: GenerationRequest) -> None:
        temperature, plans = request.temperature or 0.0, self.model.plans
        story_temperature = temperature if request.plan_only else request.story_temperature
        request.check_sampling(temperature, story_temperature)
        if request.plan_only and not plans:
            raise UserError("This model was trained with plan=none, so it has no plan to show.")
        if request.graph is not None and not (temperature and plans):
            problem = "the temperature cannot be 0" if plans else "the model needs a plan"
            raise UserError(f"A graph chooses among sampled sketches, so {problem}.", "guided")

    def _sketch(self, request: GenerationRequest) -> Sketch:
        """The requested sketch with the events of the story so far, if the model can follow it."""
        model, style, input = self.model, self.manifest.plan, self.model.requested_input(request)
        so_far, first = model.given(request), input.first
        usual = default_length(self.manifest.length, len(so_far))
        sketch = request.plan or requested_sketch(request, request.length, usual)
        check_range("length", len(sketch.events), max(1, len(so_far)))
        if style != "sketch" and "after" in sketch.order:
            raise UserError(f"A model trained with plan={style} takes no flashbacks.", "order")
        if style == "none" and any(sketch.events):
            raise UserError("A model trained with plan=none takes no events.", "events")
        kept = {at: text for at, text in enumerate(request.sentences, start=first) if text}
        if model.plans and any(sketch.events[at] is None for at in kept):
            found = dict(zip(kept, events_of(list(kept.values())), strict=True))
            sketch = sketch.filled_from(list(map(found.get, range(len(sketch.events)))))
        if not model.markup.fits(input, sketch, so_far):
            raise UserError(
                f"The text and its plan do not fit the model's {model.markup.positions} positions. "
                "Shorten them, or ask for fewer sentences."
            )
        return sketch

    def _finish_plans(
        self, requests: Sequence[GenerationRequest], cache: PrefixCache
    ) -> list[Sketch]:
        if not self.model.plans:
            return [request.plan for request in requests]
        candidates = list(map(_guided_sketches, requests))
        sketches = iter(plan_in_windows(self.model, list(chain(*candidates)), cache))
        return [
            max(islice(sketches, len(own)), key=partial(_coherence, request), default=request.plan)
            for request, own in zip(requests, candidates, strict=True)
        ]

    def _write(self, requests: Sequence[GenerationRequest], cache: PrefixCache) -> list[Story]:
        written = write_in_windows(self.model, requests, cache)
        return [
            Story(
                prompt=None if request.input_kind == "opening" else request.typed_text,
                sentences=sentences,
                events=[event for event in request.plan.events if event] or None,
                order=request.plan.order if self.manifest.plan == "sketch" else None,
                unwritten=self._unwritten(request, sentences),
                finish_reason="length" if is_cut else "stop",
            )
            for request, (sentences, is_cut) in zip(requests, written, strict=True)
        ]

    def _unwritten(self, request: GenerationRequest, sentences: Sequence[str]) -> list[int]:
        """The event of a given sentence only describes it, unless it was pinned."""
        given = dict(enumerate(self.model.given(request)))
        pins = dict(enumerate(request.events or ()))
        return [
            at + 1
            for at, (event, sentence) in enumerate(zip(request.plan.events, sentences, strict=True))
            if event and (pins.get(at) or not given.get(at)) and not tells(sentence, event)
        ]

    def _verbs_used(self, request: GenerationRequest, story: Story) -> list[bool]:
        given = dict(enumerate(self.model.given(request)))
        verbs = {at: event.verb for at, event in enumerate(story.events or ()) if not given.get(at)}
        return verbs_used(list(verbs.values()), [story.sentences[at] for at in verbs])


def _guided_sketches(request: GenerationRequest) -> list[GenerationRequest]:
    """The sketches to decode. The unguided one comes first, so guidance never scores below it."""
    if None not in request.plan.events:
        return []
    others = range(1, GUIDED_CANDIDATES if request.graph else 1)
    return [request, *(request.replace(seed=derive(request.seed, k)) for k in others)]


def _coherence(request: GenerationRequest, sketch: Sketch) -> tuple[bool, float]:
    """GraphPlan prefers a sketch with no exclusive pair of events, and then the highest eq. 3."""
    if (graph := request.graph) is None:
        return True, 0.0
    scores, clashes = graph.event_graphs.score_sketch(request.text, sketch, graph.decay)
    return not clashes, sum(scores)
