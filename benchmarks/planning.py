"""GraphPlan's search on arrays, against the same search over networkx, a candidate at a time."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import cycle, islice

import numpy as np
import torch

from benchmarks.materials import Materials
from benchmarks.measuring import Result, peak_memory, race, result, seconds
from planners.graphplan.lexicon import title_of
from planners.graphplan.pipeline import GraphPlan
from planners.graphplan.planner import Pins, Planner, ScoredPath
from planners.graphplan.search import next_scores
from planners.request import GenerationRequest
from planners.results import Plan

TITLES, LENGTH = 1000, 5


class OneAtATime(Planner):
    """It shares our choice of graphs, our random starts, and our cached phrase vectors."""

    def search(
        self, topic: int, queries: Sequence[tuple[GenerationRequest, torch.Tensor]], pins: Pins
    ) -> Iterator[ScoredPath]:
        graph, width = self.event_graphs.graphs[topic], self.settings.beam
        leading_on = [set(graph)]
        for _ in pins[1:]:
            leading_on.insert(0, {node for later in leading_on[0] for node in graph.pred[later]})
        starts = {node for node in leading_on[0] if graph.nodes[node]["opens"]} or leading_on[0]
        for query, read in queries:
            title = read.numpy()
            noise = dict(
                zip(graph, self._draws(topic, [query], len(graph), pins)[0][0], strict=True)
            )
            drawn = [self.extended(ScoredPath(topic, [], 0, 0), node, title) for node in starts]
            drawn.sort(
                key=lambda path: -noise[path.phrases[0]] - path.score / self.settings.temperature
            )
            beam = list(enumerate(drawn[:width]))
            for allowed in leading_on[1:]:
                grown = [
                    (rank, self.extended(path, node, title))
                    for rank, path in beam
                    for node in graph.successors(path.phrases[-1])
                    if node in allowed and node not in path.phrases
                ]
                living = [(rank, path) for rank, path in grown if path.score > -math.inf]
                beam = sorted(living, key=lambda pair: (pair[0], -pair[1].score))[:width]
            yield beam[0][1] if beam else ScoredPath(topic, [], -math.inf, 0)

    def extended(self, path: ScoredPath, node: int, title: np.ndarray) -> ScoredPath:
        earlier, later, wanted = self.vectors
        score = fit = -np.logaddexp(0, -title @ wanted[node])
        if path.phrases:
            forward = -np.logaddexp(0, -earlier[path.phrases] @ later[node])
            score = next_scores(forward[:, None], fit, self.decay)[0]
            if (low := forward < self.log_tau).any():
                backward = -np.logaddexp(0, -later[path.phrases] @ earlier[node])
                score = -math.inf if (low & (backward < self.log_tau)).any() else score
        return ScoredPath(path.topic, [*path.phrases, node], path.score + score, path.fit + fit)

    @cached_property
    def vectors(self) -> list[np.ndarray]:
        return [view.numpy() for view in self.event_graphs._views]

    @cached_property
    def log_tau(self) -> float:
        return np.log(self.event_graphs.measures["tau"])


def graphplan(materials: Materials) -> Result:
    model = GraphPlan.open(materials.planner_folder)
    titles = islice(cycle(map(title_of, materials.titled)), TITLES)
    queries = [GenerationRequest(text=title, seed=seed) for seed, title in enumerate(titles)]
    ours, peer = (
        partial(
            kind(model.event_graphs, model.settings, model.decay).plan, queries, [None] * LENGTH
        )
        for kind in (Planner, OneAtATime)
    )
    with peak_memory() as memory:
        cold = seconds(ours)
    plans: list[list[Plan]] = []
    own, other = race(materials.runs, ours, lambda: plans.append(peer()))
    return result(
        "plans/s",
        TITLES / own,
        TITLES / other,
        first_call=TITLES / cold,
        same_plans=np.mean([a.phrases == b.phrases for a, b in zip(ours(), plans[0], strict=True)]),
        topics=len(model.event_graphs.graphs),
        peak_gb=memory(),
    )
