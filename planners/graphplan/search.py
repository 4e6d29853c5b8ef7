"""Beam search on one event graph (eq. 2 and 3), on arrays, for many titles at once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

# Later draws are only fallbacks for the first, so they are put behind it by more than any score.
_FALLBACK = 1e6
MAX_STEPS = 1000
"""The nodes that a depth-first search may visit. Finding a long path is NP-hard."""


class Pairs(Protocol):
    """A square array, or something that works out only the cells that are asked for."""

    def __getitem__(self, cells: tuple[np.ndarray, np.ndarray], /) -> np.ndarray: ...


@dataclass(frozen=True)
class SearchGraph:
    """A graph's n nodes, numbered from 0. Each square array is [earlier, later]."""

    edges: np.ndarray | csr_array
    exclusive: np.ndarray
    coherence: Pairs
    """The event-event coherence, log f_event."""
    starts: np.ndarray
    """Which nodes open stories. A plan starts at one of them if it can."""

    @cached_property
    def sparse(self) -> csr_array:
        return csr_array(self.edges).sorted_indices()

    @cached_property
    def bit_sets(self) -> tuple[list[int], list[int]]:
        """For each node, its successors and the nodes that may share a plan with it, as bits."""
        compatible = ~(self.exclusive | np.eye(len(self.starts), dtype=bool))
        return _bit_sets(self.sparse.toarray()), _bit_sets(compatible)

    def successors(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each edge out of these nodes, which of them it leaves, and where it leads."""
        firsts, ends = self.sparse.indptr[nodes], self.sparse.indptr[nodes + 1]
        origins = np.arange(len(nodes)).repeat(counts := ends - firsts)
        edges = np.arange(len(origins)) + (ends - counts.cumsum())[origins]
        return origins, self.sparse.indices[edges]


def next_scores(coherence: np.ndarray, relevance: np.ndarray, decay: float) -> np.ndarray:
    """Eq. 3 for each candidate, from its log f_event [..., earlier, candidate] and its log f_input.

    The paper weighs event i by λ^i, which favours the oldest. Its text asks for λ^(t-1-i).
    """
    weights = float(decay) ** np.arange(coherence.shape[-2])[::-1]
    return weights @ coherence / (weights.sum() or 1) + relevance


def feasible(graph: SearchGraph, pins: Sequence[int | None]) -> np.ndarray:
    """A [position, node] mask of the nodes that suit the pins and lead on to the plan's end."""
    pinned = [pin for pin in pins if pin is not None]
    free = graph.exclusive[pinned].sum(0) == 0
    free[pinned] = False
    nodes = np.arange(len(free))
    allowed = np.array([free if pin is None else nodes == pin for pin in pins])
    for position in reversed(range(len(pins) - 1)):
        allowed[position] &= graph.sparse @ allowed[position + 1]
    if (allowed[0] & graph.starts).any():
        allowed[0] &= graph.starts
    return allowed


def any_path(graph: SearchGraph, pins: Sequence[int | None]) -> list[int] | None:
    """Some path that suits the pins, by depth-first search, which depends on no title or seed.

    A beam can fill with paths that all end in a repeat or an exclusive pair, and miss this one.
    """
    allowed, steps = _bit_sets(feasible(graph, pins)), 0
    successors, compatible = graph.bit_sets

    def extend(path: list[int], nodes: int, free: int) -> list[int] | None:
        nonlocal steps
        if len(path) == len(pins):
            return path
        nodes &= allowed[len(path)] & free
        while nodes and (steps := steps + 1) <= MAX_STEPS:
            node = nodes.bit_length() - 1
            nodes ^= 1 << node
            if whole := extend([*path, node], successors[node], free & compatible[node]):
                return whole
        return None

    return extend([], allowed[0], (1 << len(successors)) - 1)


def beam_search(
    graph: SearchGraph,
    relevance: np.ndarray,
    pins: Sequence[int | None],
    decay: float,
    beam: int,
    draws: Mapping[int, np.ndarray],
    temperature: float = math.inf,
    timing: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each title's best path [title, position] and its summed score, which is -inf if it has none.

    Args:
        relevance: [title, node] log f_input.
        pins: For each position, the node that it must hold, or `None`.
        draws: For some positions, [title, node] Gumbel noise, to draw a node instead.
        temperature: The temperature of those draws. At infinity they ignore the score.
        timing: [position, node], which is added to the score.
    """
    # The hypotheses of all titles lie in one run, each title's together and best first.
    titles = np.arange(len(relevance))
    paths = np.zeros((len(titles), 0), int)
    scores = handicaps = np.zeros(len(titles))

    for position, allowed in enumerate(feasible(graph, pins)):
        if position:
            parent, node = graph.successors(paths[:, -1])
            earlier = paths[parent].T
            clashes = graph.exclusive[earlier, node] | (earlier == node)  # Eq. 2
            fits = allowed[node] & ~clashes.any(0)
            parent, node = parent[fits], node[fits]
            if position not in draws:
                fits = _contending(titles[parent], handicaps[parent], beam)
                parent, node = parent[fits], node[fits]
        else:
            parent, node = np.broadcast_to(allowed, relevance.shape).nonzero()
        title = titles[parent]
        coherence = graph.coherence[paths[parent].T, node] if position else np.zeros((0, len(node)))
        totals = scores[parent] + next_scores(coherence, relevance[title, node], decay)
        totals += 0 if timing is None else timing[position, node]

        if position in draws:
            keys = draws[position][title, node] + totals / temperature
        else:
            keys = totals - handicaps[parent]
        kept = np.lexsort((-keys, title))[_places(title) < beam]
        titles, scores, handicaps = title[kept], totals[kept], handicaps[parent[kept]]
        paths = np.concatenate([paths[parent[kept]], node[kept, None]], axis=1)
        if position in draws:
            handicaps = handicaps + _FALLBACK * _places(titles)

    best_paths = np.zeros((len(relevance), len(pins)), int)
    best_scores = np.full(len(relevance), -np.inf)
    found, firsts = np.unique(titles, return_index=True)
    best_paths[found], best_scores[found] = paths[firsts], scores[firsts]
    return best_paths, best_scores


def _places(titles: np.ndarray) -> np.ndarray:
    """Each entry's place among those of its title."""
    return np.arange(len(titles)) - titles.searchsorted(titles)


def _contending(titles: np.ndarray, handicaps: np.ndarray, beam: int) -> np.ndarray:
    """Which candidates are worth scoring: not those of a fallback that has a whole beam ahead."""
    is_first = np.ones(len(titles), bool)
    is_first[1:] = (titles[1:] != titles[:-1]) | (handicaps[1:] != handicaps[:-1])
    places = _places(titles)
    return places[is_first][is_first.cumsum() - 1] < beam


def _bit_sets(rows: np.ndarray) -> list[int]:
    return [int.from_bytes(row, "little") for row in np.packbits(rows, axis=1, bitorder="little")]
