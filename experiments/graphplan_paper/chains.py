"""The masked language model's three kinds of training chain, all of one length."""

from collections.abc import Sequence

import networkx as nx
import numpy as np

from basics.batches import batches
from basics.errors import UserError
from experiments.graphplan import LENGTH
from planners.graphplan.pipeline import GraphPlan
from planners.graphplan.search import SearchGraph, beam_search
from stories.story import Story

AT_ONCE = 64


def from_corpus(stories: Sequence[Story]) -> list[list[str]]:
    """The last phrases of each story that has enough, since the test is about endings."""
    return [chain[-LENGTH:] for story in stories if len(chain := story.phrases or []) >= LENGTH]


def from_graphs(model: GraphPlan, count: int, walk: bool) -> list[list[str]]:
    """Chains from random starts: random walks, or beam search on eq. 3 without its input term.

    Both heed exclusive sets. A topic is drawn in proportion to its stories, and drawn again where
    a chain meets a dead end.
    """
    graphs, phrases = model.event_graphs.graphs, model.event_graphs.lexicon.phrases
    stories = np.array([sum(opens for _, opens in graph.nodes(data="opens")) for graph in graphs])
    chance, chains = np.random.default_rng(0), []
    while missing := count - len(chains):
        quotas = chance.multinomial(missing, stories / stories.sum())
        for topic in np.flatnonzero(quotas):
            paths = _search(model, graphs[topic], quotas[topic], walk, chance)
            chains += [[phrases[node] for node in path] for path in paths]
        if not chains:
            raise UserError(f"The graphs have no path of {LENGTH} phrases.")
    return chains


def _search(
    model: GraphPlan, graph: nx.DiGraph, count: int, walk: bool, chance: np.random.Generator
) -> list[list[int]]:
    nodes = np.array(graph)
    coherence, exclusive = model.event_graphs.pair_scores(nodes.tolist())
    anywhere = np.ones(len(nodes), bool)
    search_graph = SearchGraph(nx.to_numpy_array(graph, dtype=bool), exclusive, coherence, anywhere)
    beam, drawn = (1, LENGTH) if walk else (model.settings.beam, 1)
    found = []
    for batch in batches(range(count), AT_ONCE):
        no_input = np.zeros((len(batch), len(nodes)))
        draws = {position: chance.gumbel(size=no_input.shape) for position in range(drawn)}
        paths, scores = beam_search(
            search_graph, no_input, [None] * LENGTH, model.decay, beam, draws
        )
        found += nodes[paths[np.isfinite(scores)]].tolist()
    return found
