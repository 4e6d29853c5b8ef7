"""A sweep of λ on a built GraphPlan. Eq. 3 is judged by how it ranks the event that really came."""

from dataclasses import dataclass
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
from tune.ledger import Result
from tune.space import Choice

MOST_STORIES, MOST_EVENTS = 1000, 10


@dataclass(frozen=True)
class PlannerStudy:
    model: Path
    data: Path

    @property
    def rungs(self) -> list[int]:
        return [0]

    def advance(self, number: int, values: dict[str, Choice], step: int) -> Result:
        rank = true_rank(*_opened(self), float(values["lambda"]))
        return Result(step=step, score=-rank, metrics={"valid/rank": rank})


def true_rank(event_graphs: EventGraphs, stories: list[Story], decay: float) -> float:
    """The per cent of all these stories' events that outscore the true next one, on average.

    Rivals thus count by their frequency. A story's own earlier events are none.
    """
    numbers = event_graphs.lexicon.numbers
    chains = [[numbers[p] for p in s.phrases or () if p in numbers][:MOST_EVENTS] for s in stories]
    # λ weighs earlier events against each other, so it acts from the third on.
    if not any(len(set(chain)) > 2 for chain in chains):
        raise UserError("No validation story has three known events, so lambda can have no effect.")
    nodes, counts = np.unique([node for chain in chains for node in chain], return_counts=True)
    coherence, _ = event_graphs.pair_scores(nodes.tolist())
    relevances = event_graphs.relevance(
        [event_graphs.read(title_of(s)) for s in stories], nodes.tolist()
    )
    ranks = []
    for chain, relevance in zip(chains, relevances, strict=True):
        path = np.searchsorted(nodes, list(dict.fromkeys(chain)))
        for position in range(2, len(path)):
            scores, rivals = (
                next_scores(coherence[path[:position]], relevance, decay),
                counts.copy(),
            )
            rivals[path[: position + 1]] = 0
            ranks.append(rivals @ (scores > scores[path[position]]) / max(rivals.sum(), 1))
    return 100 * float(np.mean(ranks))


@lru_cache(maxsize=1)
def _opened(study: PlannerStudy) -> tuple[EventGraphs, list[Story]]:
    return GraphPlan.open(study.model).event_graphs, Corpus(study.data).valid[:MOST_STORIES]
