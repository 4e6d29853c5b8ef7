"""A trained GraphPlan model, as `analepsis.load` returns it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import networkx as nx
import torch

from basics.errors import UserError
from planners.draft import Sample
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.planner import Planner
from planners.graphplan.settings import DECAY, PlannerSettings, Start
from planners.models.manifest import Manifest, find_model
from planners.pipeline import Candidate, StoryPipeline, Stream, draft_of
from planners.request import GenerationRequest, check_range, default_length
from planners.results import Generation, NextPhrases, Plan
from planners.writer import Writer
from stories.annotation import events_of
from stories.prompt import Prompt
from stories.readers.normalisation import clean
from stories.story import Story

PLANNER = "planner"
"""Its sub-folder in a model folder."""


class GraphPlan(StoryPipeline):
    """Plans a chain of phrases for a title, and writes a sentence for each phrase."""

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        device: torch.device | str = "cpu",
        precision: str = "auto",
    ) -> None:
        self.manifest, self._folder = manifest, folder
        self.device, self._precision = device, precision
        self.event_graphs = EventGraphs.load(folder / PLANNER)
        self.settings = PlannerSettings.model_validate(manifest.config.get("planner", {}))
        self.decay: float = manifest.config.get("lambda", DECAY)

    @classmethod
    def open(cls, path: "str | Path | GraphPlan") -> "GraphPlan":
        """Load the model at `path` on the CPU, unless `path` is a loaded model already."""
        if isinstance(path, GraphPlan):
            return path
        folder = find_model(path)
        return cls(folder, Manifest.read(folder, kind="graphplan"))

    def plan(
        self,
        text: str | Sequence[str],
        *,
        phrases: Sequence[str | None] | None = None,
        length: int | None = None,
        n: int | None = None,
        seed: int | None = None,
        temperature: float | None = None,
        decay: float | None = None,
        start: Start | None = None,
        walk: bool = False,
        **options: Any,
    ) -> Any:
        """The `Plan` that `write` would follow. Only its first open phrase is sampled."""
        options |= {"temperature": temperature, "decay": decay, "start": start, "walk": walk}
        return super().plan(text, phrases=phrases, length=length, n=n, seed=seed, **options)

    def next(
        self,
        text: str,
        phrases: Sequence[str] = (),
        *,
        decay: float | None = None,
        length: int | None = None,
    ) -> NextPhrases:
        """The phrases that may follow `phrases`, with their scores, and those that are excluded.

        With `length`, a phrase is offered only if a plan of that length can be finished from it.
        """
        request = GenerationRequest.parse("graphplan", text, phrases=phrases, decay=decay)
        if None in phrases:
            raise UserError("The phrases so far must all be given; none can be left open.")
        if length is not None:
            check_range("length", length, len(phrases) + 1)
        return self._planner(request).next(clean(text), phrases, length)

    def graph(self, topic: int) -> nx.DiGraph:
        """A topic's event graph, with phrases as nodes."""
        check_range("topic", topic, 0, len(self.event_graphs.graphs) - 1)
        lexicon = self.event_graphs.lexicon
        graph = nx.relabel_nodes(self.event_graphs.graphs[topic], lexicon.phrases.__getitem__)
        nx.set_node_attributes(graph, {phrase: lexicon.show(phrase) for phrase in graph}, "label")
        graph.graph.update(topic=topic, about=", ".join(self.event_graphs.about(topic)))
        return graph

    @property
    def writes(self) -> bool:
        """Whether the model has a writer. It has none if only its planner was built."""
        return (self._folder / self.manifest.story_folder).is_dir()

    @cached_property
    def model(self) -> Writer:  # type: ignore[override]
        if not self.writes:
            raise UserError(
                f"{self._folder} holds a planner and no writer. Ask for the plan alone "
                "(--plan-only), or train one with --resume and writer.steps."
            )
        return Writer.load(self._folder, self.manifest).ready(self.device, self._precision, False)

    def _candidates(self, requests: Sequence[GenerationRequest]) -> list[Candidate]:
        """Plans are searched for here, because only the search can tell whether pins fit."""
        candidates: list[Candidate] = []
        for _, group in groupby(requests, key=lambda request: request.plan):
            stories = [s.replace(text=clean(s.text)) for request in group for s in request.split()]
            candidates += map(self._candidate, stories, self._search(stories))
        return candidates

    def _search(self, requests: list[GenerationRequest]) -> list[Plan]:
        """Plan for requests that differ only in their titles and seeds."""
        first, planner = requests[0], self._planner(requests[0])
        pins, kept = self._pins(first), {at: clean(s) for at, s in enumerate(first.sentences) if s}
        first.check_rivals(
            plans_vary=None in pins
            and (first.walk or first.start == "random" or first.temperature != 0)
        )
        if isinstance(first.plan, Plan) and None not in pins:  # Even if no graph has it.
            return [first.plan] * len(requests)
        if any(pins[at] is None for at in kept):
            # Continue from all the phrases of the story so far, or else from its last one.
            found = map(self.event_graphs.lexicon.phrase_of, events_of(list(kept.values())))
            told = list(zip(kept, found, strict=True))
            for attempt in (dict(told), dict(told[-1:])):
                phrases = [attempt.get(at) if pin is None else pin for at, pin in enumerate(pins)]
                with suppress(UserError):
                    return planner.plan(requests, phrases)
        return planner.plan(requests, pins)

    def _pins(self, request: GenerationRequest) -> list[str | None]:
        """The pinned phrase, or `None`, for each position of the plan."""
        pins = request.plan.phrases if isinstance(request.plan, Plan) else request.phrases or []
        usual = 0 if request.plan else default_length(self.manifest.length, len(request.sentences))
        length = request.length or len(pins) or usual
        check_range("length", length, max(1, len(pins), len(request.sentences)))
        return pins + [None] * (length - len(pins))

    def _planner(self, request: GenerationRequest) -> Planner:
        changes = request.model_dump(include={"temperature", "start"}, exclude_none=True)
        decay = self.decay if request.decay is None else request.decay
        settings = self.settings.model_copy(update=changes)
        return Planner(self.event_graphs, settings, decay, request.walk)

    def _candidate(self, request: GenerationRequest, plan: Plan) -> Candidate:
        if request.plan_only:
            return Candidate(request.replace(plan=plan), None)
        request.check_sampling(request.story_temperature)
        lexicon = self.event_graphs.lexicon
        phrases = [lexicon.find(phrase or "") for phrase in plan.phrases]
        words = list(map(lexicon.show, phrases))
        plan = plan.model_copy(update={"phrases": phrases, "words": words, "outline": None})
        prompt = Prompt(text=request.text, kind="title")
        draft = draft_of(request, prompt, lexicon.sketch(phrases), said=())
        if not self.model.format.fits(draft):
            raise UserError("The plan does not fit the writer's positions. Ask for a shorter one.")
        return Candidate(request.replace(plan=plan), draft)

    def _listener(self, request: GenerationRequest, stream: Stream | None) -> Stream | None:
        """The stream gets the plan of phrases, and not the cues that the writer is given."""
        if stream is None or request.plan is None:
            return None
        stream.on_plan(request.plan)
        return SimpleNamespace(on_plan=lambda _: None, on_sentences=stream.on_sentences)

    def _result(self, candidate: Candidate, sample: Sample | None) -> Generation:
        plan, story = candidate.request.plan, sample.story if sample else None
        assert isinstance(plan, Plan)
        if story:
            story.phrases, used = (
                list(filter(None, plan.phrases)),
                self.event_graphs.lexicon.verbs_used,
            )
            pairs = enumerate(zip(story.phrases, story.sentences, strict=True), start=1)
            story.unwritten = [n for n, (phrase, told) in pairs if not all(used([phrase], [told]))]
        return Generation(story, plan)

    def _verbs_used(self, candidate: Candidate, story: Story) -> list[bool]:
        return self.event_graphs.lexicon.verbs_used(story.phrases or (), story.sentences)
