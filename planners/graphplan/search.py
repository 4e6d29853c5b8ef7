"""Beam search on one event graph (eq. 2 and 3), on arrays, for many titles at once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

# Later draws are only fallbacks for the first, so they are put behind it by more than any score.
_FALLBACK = 1e6


@dataclass(frozen=True)
class Arena:
    """A graph's n nodes, numbered from 0. Each square array is [earlier, later]."""

    edges: np.ndarray
    exclusive: np.ndarray
    coherence: np.ndarray
    """log f_event"""
    starts: np.ndarray
    """[node]: where a plan starts, if it can."""


def next_scores(coherence: np.ndarray, relevance: np.ndarray, decay: float) -> np.ndarray:
    """Eq. 3 for each candidate, from its log f_event [..., earlier, candidate] and its log f_input.

    The paper weighs event i by λ^i, which favours the oldest. Its text asks for λ^(t-1-i).
    """
    weights = float(decay) ** np.arange(coherence.shape[-2])[::-1]
    return weights @ coherence / (weights.sum() or 1) + relevance


def feasible(arena: Arena, pins: Sequence[int | None]) -> np.ndarray:
    """[position, node]: where a node suits the pins, and has a way on to the plan's end."""
    pinned = [pin for pin in pins if pin is not None]
    free = arena.exclusive[pinned].sum(0) == 0
    free[pinned] = False
    nodes = np.arange(len(free))
    allowed = np.array([free if pin is None else nodes == pin for pin in pins])
    for position in reversed(range(len(pins) - 1)):
        allowed[position] &= arena.edges[:, allowed[position + 1]].any(1)
    if (allowed[0] & arena.starts).any():
        allowed[0] &= arena.starts
    return allowed


def beam_search(
    arena: Arena,
    relevance: np.ndarray,
    pins: Sequence[int | None],
    decay: float,
    beam: int,
    draws: Mapping[int, np.ndarray],
    temperature: float = math.inf,
) -> tuple[np.ndarray, np.ndarray]:
    """Each title's best path [title, position] and its summed score, which is -inf if it has none.

    Args:
        relevance: [title, node] log f_input.
        pins: For each position, the node that it must hold, or `None`.
        draws: For some positions, [title, node] Gumbel noise, to draw a node instead.
        temperature: How little the score counts in those draws.
    """
    titles, nodes = relevance.shape
    title = np.arange(titles)[:, None]
    paths = np.zeros((titles, 1, 0), int)
    scores, handicaps = np.zeros((titles, 1)), np.zeros((titles, 1))
    ruled_out = arena.exclusive | np.eye(nodes, dtype=bool)

    for position, allowed in enumerate(feasible(arena, pins)):
        candidates = allowed & ~ruled_out[paths].any(2) & np.isfinite(scores)[..., None]  # Eq. 2
        if position:
            candidates &= arena.edges[paths[..., -1]]
        totals = scores[..., None] + next_scores(arena.coherence[paths], relevance[:, None], decay)

        if position in draws:
            keys = draws[position][:, None] + np.where(candidates, totals, 0) / temperature
        else:
            keys = totals - handicaps[..., None]
        totals = np.where(candidates, totals, -np.inf)
        keys = np.where(candidates, keys, -np.inf).reshape(titles, -1)
        parent, node = np.divmod(np.argsort(-keys, kind="stable")[:, :beam], nodes)
        paths = np.concatenate([paths[title, parent], node[..., None]], axis=2)
        scores, handicaps = totals[title, parent, node], handicaps[title, parent]
        if position in draws:
            handicaps = handicaps + _FALLBACK * np.arange(scores.shape[1])
    return paths[:, 0], scores[:, 0]
