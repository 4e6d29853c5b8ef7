"""Trials of λ on a built GraphPlan. Each measures how eq. 3 ranks a story's true next event."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from basics.errors import UserError
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.lexicon import title_of
from planners.graphplan.pipeline import GraphPlan
from planners.graphplan.search import next_scores
from stories.corpus import Corpus
from stories.story import Story
from tune.search_space import Point
from tune.state import RungResult

MAX_STORIES, MAX_EVENTS = 1000, 10


def measure(model: Path, data: Path, _folder: Path, values: Point, step: int) -> RungResult:
    rank = true_rank(*_load(model, data), float(values["lambda"]))
    return RungResult(step=step, score=-rank, metrics={"valid/rank": rank})


def true_rank(event_graphs: EventGraphs, stories: list[Story], decay: float) -> float:
    """The mean percentage of these stories' events that score above the true next event.

    A rival event counts as often as it occurs. A story's own earlier events are not rivals.
    """
    numbers = event_graphs.lexicon.numbers
    chains = [[numbers[p] for p in s.phrases or () if p in numbers][:MAX_EVENTS] for s in stories]
    # λ weighs earlier events against each other, so it acts from the third event on.
    if not any(len(set(chain)) > 2 for chain in chains):
        raise UserError("No validation story has three known events, so lambda can have no effect.")
    nodes, counts = np.unique([node for chain in chains for node in chain], return_counts=True)
    coherence, _ = event_graphs.pair_scores(nodes.tolist())
    titles = event_graphs.embed_titles([title_of(story) for story in stories])
    ranks = []
    for chain, relevance in zip(
        chains, event_graphs.relevance(titles, nodes.tolist()), strict=True
    ):
        path = np.searchsorted(nodes, list(dict.fromkeys(chain)))
        for position in range(2, len(path)):
            scores = next_scores(coherence[path[:position]], relevance, decay)
            rivals = counts.copy()
            rivals[path[: position + 1]] = 0
            ranks.append(rivals @ (scores > scores[path[position]]) / max(rivals.sum(), 1))
    return 100 * float(np.mean(ranks))


@lru_cache(maxsize=1)
def _load(model: Path, data: Path) -> tuple[EventGraphs, list[Story]]:
    return GraphPlan.open(model).event_graphs, Corpus(data).stories("valid")[:MAX_STORIES]
