"""A built GraphPlan, as `analepsis.load` returns it."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import networkx as nx
import torch
from pydantic import ValidationError

from basics.errors import UserError, explain
from planners import asking
from planners.graphplan.commissions import commission, read_phrases, read_pins, write_all
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.model import PlanWriter
from planners.graphplan.planner import Choices, Plan, Planner, Query
from planners.graphplan.settings import DECAY, PlannerSettings, Start
from planners.models.manifest import Manifest, find_model
from stories.story import Story

PLANNER, WRITER = "planner", "writer"
"""The model folder's parts."""


class GraphPlan:
    """Plans a chain of phrases for a title, and writes a sentence for each.

    Given one title, a method returns one result; given a list, a list. With `n`, each result is a
    list of `n` alternatives. With a `seed`, a result does not depend on the other titles.
    """

    def __init__(
        self, folder: Path, manifest: Manifest, device: torch.device | str = "cpu"
    ) -> None:
        self.manifest, self._folder, self._device = manifest, folder, device
        self.event_graphs = EventGraphs.load(folder / PLANNER)
        self.settings = PlannerSettings.model_validate(manifest.config.get("planner", {}))
        self.decay: float = manifest.config.get("lambda", DECAY)

    @classmethod
    def open(cls, path: "str | Path | GraphPlan") -> "GraphPlan":
        """For the places where a GraphPlan assists BPOT."""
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
    ) -> Any:
        """The `Plan` that `write` would follow.

        Args:
            text: The title.
            phrases: Phrases to pin, with `None` where the plan is open; `length` may add more.
            length: The number of phrases.
            temperature: How freely the first open phrase is drawn; 0 takes the best plan.
            decay: λ, from 0 (only the last phrase counts) to 1 (all count alike).
            start: `random` draws the first open phrase uniformly, as the paper does.
            walk: Take every step at random, as the paper's GR baseline does.
        """
        queries = [Query(*query) for query in asking.seeded(asking.read_texts(text), n, seed)]
        planner = self._planner(temperature, decay, start, walk)
        pins = read_pins(phrases, length, self.manifest.length)
        return asking.shaped(planner.plan(queries, pins), text, n)

    def next(
        self, text: str, phrases: Sequence[str] = (), *, decay: float | None = None
    ) -> Choices:
        """The phrases that may follow `phrases`, with their scores, and those that are excluded."""
        [title] = asking.read_texts([text])
        if None in read_phrases(phrases):
            raise UserError("The phrases so far must all be given; none can be left open.")
        return self._planner(decay=decay).next(title, phrases)

    def write(
        self,
        text: str | Sequence[str],
        plan: Plan | Mapping[str, Any] | Sequence[Plan] | None = None,
        *,
        n: int | None = None,
        seed: int | None = None,
        story_temperature: float = 0.0,
        **options: Any,
    ) -> Any:
        """A `Story`, with one sentence for each of its `phrases`.

        Args:
            plan: A plan to follow, or one for each title. One with no open position is followed
                as it is, whether or not a graph holds it.
            story_temperature: How freely the sentences are worded; 0 is greedy.
            options: The other arguments of `plan`; and `sentences`, `banned_words`, `top_k`,
                `top_p` and `beams`, which are as for BPOT.
        """
        written = self.write_with_plans(
            text, plan, n=n, seed=seed, story_temperature=story_temperature, **options
        )
        for warning in filter(None, (planned.warning for _, planned in written if plan is None)):
            warnings.warn(warning, stacklevel=2)
        return asking.shaped([story for story, _ in written], text, n)

    def write_with_plans(self, *arguments: Any, **options: Any) -> list[tuple[Story, Plan]]:
        """As `write`, but one flat list of each story with its plan."""
        commissions = commission(self, *arguments, **options)
        stories = write_all(self, commissions)
        return [(story, each.plan) for story, each in zip(stories, commissions, strict=True)]

    def graph(self, topic: int) -> nx.DiGraph:
        """A topic's event graph, with phrases as nodes."""
        asking.check_count("topic", topic, 0, len(self.event_graphs.graphs) - 1)
        lexicon = self.event_graphs.lexicon
        graph = nx.relabel_nodes(self.event_graphs.graphs[topic], lexicon.phrases.__getitem__)
        nx.set_node_attributes(graph, {phrase: lexicon.show(phrase) for phrase in graph}, "label")
        graph.graph.update(topic=topic, about=", ".join(self.event_graphs.about(topic)))
        return graph

    @property
    def writes(self) -> bool:
        """False for a planner alone."""
        return (self._folder / WRITER).is_dir()

    @cached_property
    def writer(self) -> PlanWriter:
        if not self.writes:
            raise UserError(
                f"{self._folder} holds a planner and no writer. Ask for the plan alone "
                "(--plan-only), or train one with --resume and writer.steps."
            )
        return PlanWriter.load(str(self._folder.absolute() / WRITER)).to(self._device)

    def _planner(
        self,
        temperature: float | None = None,
        decay: float | None = None,
        start: Start | None = None,
        walk: bool = False,
    ) -> Planner:
        changes = {"temperature": temperature, "start": start}
        try:
            settings = PlannerSettings.model_validate(
                dict(self.settings) | {key: v for key, v in changes.items() if v is not None}
            )
        except ValidationError as error:
            raise UserError(explain(error)) from error
        if decay is not None and not 0 <= decay <= 1:
            raise UserError(f"lambda must be from 0 to 1, not {decay}.")
        return Planner(self.event_graphs, settings, self.decay if decay is None else decay, walk)
