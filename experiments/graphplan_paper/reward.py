"""Eq. 4: the reward that S2S(R) multiplies each gold phrase's gradient by.

As printed it is r1 × r2, a product of two logarithms of scores below 1. Both are negative, so the
product is largest for the least coherent phrase, against the paper's text. `coherent` takes each
back out of its logarithm before multiplying; `printed` is the letter of the equation.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from planners.graphplan.event_graphs import EventGraphs

Reading = Literal["coherent", "printed"]


def rewards(
    event_graphs: EventGraphs, title: str, phrases: Sequence[str], reading: Reading
) -> np.ndarray:
    """A reward for each of a story's phrases, with mean 1, which is what α does."""
    numbers = event_graphs.lexicon.numbers
    known = np.array([phrase in numbers for phrase in phrases])
    chain = [numbers.get(phrase, 0) for phrase in phrases]
    neutral_input, neutral_event = (
        event_graphs.measures[f"neutral_{k}"] for k in ("input", "event")
    )
    r1 = np.where(
        known, event_graphs.relevance(event_graphs.embed_titles([title]), chain)[0], neutral_input
    )

    # Our f_event is ordered, so each pair is scored in the story's order.
    forward = np.triu(event_graphs.pair_scores(chain)[0], 1)
    others = np.not_equal.outer(chain, chain) & np.outer(known, known)
    sums, counts = ((forward + forward.T) * others).sum(1), others.sum(1)
    r2 = np.where(counts, sums / np.maximum(counts, 1), neutral_event)

    unscaled = r1 * r2 if reading == "printed" else np.exp(r1 + r2)
    return unscaled / unscaled.mean()
