"""Guided sketches: BPOT proposes several, and GraphPlan's coherence models choose."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from basics.seeds import derive
from planners.bpot.model import Bpot, Brief
from stories.story import Sketch

if TYPE_CHECKING:
    from planners.graphplan.writer import GraphPlan

CANDIDATES = 8


def guided_sketches(model: Bpot, briefs: Sequence[Brief], guide: "GraphPlan") -> Iterator[Sketch]:
    """For each brief, the candidate with no exclusive pair and then the highest eq. 3."""
    # The first candidate is the unguided sketch, so guidance never scores below it.
    tries = [
        replace(brief, seed=derive(brief.seed, k) if k else brief.seed)
        for brief in briefs
        for k in range(CANDIDATES)
    ]
    sketches = [sketch for sketch, _ in model.plan(tries)]

    def merit(place: int) -> tuple[bool, float]:
        scores, clashes = guide.event_graphs.score_sketch(
            tries[place].text, sketches[place], guide.decay
        )
        return not clashes, sum(scores)

    for start in range(0, len(tries), CANDIDATES):
        yield sketches[max(range(start, start + CANDIDATES), key=merit)]
