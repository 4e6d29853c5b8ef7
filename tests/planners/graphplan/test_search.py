import math
from itertools import pairwise, permutations

import numpy as np
import pytest

from planners.graphplan.search import SearchGraph, any_path, beam_search, next_scores

NODES = 7


def test_eq_3_against_values_worked_out_on_paper():
    coherence, relevance = np.log([[0.5], [0.25], [0.125]]), np.log([0.5])
    # In units of log 2: λ = 0.5 weighs them 1/4, 1/2, 1, so -(0.25 + 1 + 3) / 1.75 - 1 = -24/7.
    for decay, halvings in {0.5: 24 / 7, 1: 3, 0: 4}.items():
        assert next_scores(coherence, relevance, decay) == pytest.approx([-halvings * math.log(2)])
    assert next_scores(coherence[:0], relevance, 0.5) == pytest.approx([-math.log(2)])


def random_graph(seed):
    chance = np.random.default_rng(seed)
    clashes = np.triu(chance.random((NODES, NODES)) < 0.15, 1)
    coherence = np.log(chance.random((NODES, NODES)))
    edges = chance.random((NODES, NODES)) < 0.45
    graph = SearchGraph(edges, clashes | clashes.T, coherence, starts=np.ones(NODES, bool))
    return graph, np.log(chance.random((3, NODES)))


def every_path(graph, relevance, pins, decay):
    """Each allowed path with its score, by the paper's equations and one candidate at a time."""
    for path in permutations(range(NODES), len(pins)):
        follows = all(graph.edges[pair] for pair in pairwise(path))
        clashes = any(graph.exclusive[pair] for pair in permutations(path, 2))
        if follows and not clashes and all(p in (None, n) for p, n in zip(pins, path, strict=True)):
            total = sum(relevance[node] for node in path)
            for t in range(1, len(path)):
                weights = [decay ** (t - 1 - i) for i in range(t)]
                terms = [w * graph.coherence[path[i], path[t]] for i, w in enumerate(weights)]
                total += sum(terms) / sum(weights)
            yield total, path


@pytest.mark.parametrize("pins", [[None] * 4, [2, None, None, None], [None, 1, None, 5], [None]])
@pytest.mark.parametrize("seed", range(8))
def test_a_wide_beam_finds_what_exhaustive_search_does(seed, pins):
    graph, relevance = random_graph(seed)
    paths, scores = beam_search(graph, relevance, pins, 0.6, beam=1000, draws={})
    for title, (path, score) in enumerate(zip(paths, scores, strict=True)):
        best = max(every_path(graph, relevance[title], pins, 0.6), default=(-math.inf, None))
        assert score == pytest.approx(best[0])
        assert best[1] in (None, tuple(path))


@pytest.mark.parametrize("pins", [[None] * 6, [2, None, None, None], [None, 1, None, 5], [0, 3]])
@pytest.mark.parametrize("seed", range(8))
def test_depth_first_search_finds_a_path_whenever_there_is_one(seed, pins):
    graph, relevance = random_graph(seed)
    paths = [list(path) for _, path in every_path(graph, relevance[0], pins, 0.6)]
    assert any_path(graph, pins) in (paths or [None])


@pytest.mark.parametrize("seed", range(8))
def test_a_drawn_start_is_kept_unless_it_leads_nowhere(seed):
    graph, relevance = random_graph(seed)
    keys = np.random.default_rng(seed).random(relevance.shape)
    paths, _ = beam_search(graph, relevance, [None] * 4, 0.6, beam=1000, draws={0: keys})
    for title, path in enumerate(paths):
        found = list(every_path(graph, relevance[title], [None] * 4, 0.6))
        assert tuple(path) == max(found, key=lambda f: (keys[title, f[1][0]], f[0]))[1]


def test_a_draw_after_a_pin_heeds_coherence_with_it():
    coherence = np.log(np.array([[1, 0.9, 0.1]] * 3))
    graph = SearchGraph(np.ones((3, 3), bool), np.zeros((3, 3), bool), coherence, np.ones(3, bool))
    noise = {1: np.random.default_rng(0).gumbel(size=(2000, 3))}
    paths, _ = beam_search(graph, np.zeros((2000, 3)), [0, None], 0.5, 4, noise, temperature=1)
    assert np.mean(paths[:, 1] == 1) == pytest.approx(0.9, abs=0.02)
