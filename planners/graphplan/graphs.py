"""The event graphs: one for each topic, with an edge wherever one phrase followed another."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import networkx as nx
import numpy as np


def build_graphs(chains: Iterable[Sequence[int]], topics: Sequence[int]) -> list[nx.DiGraph]:
    """Nodes are phrase numbers, with how often each `opens` a story; edges have a `count`."""
    graphs = [nx.DiGraph() for _ in range(max(topics) + 1)]
    for chain, topic in zip(chains, topics, strict=True):
        graph = graphs[topic]
        for place, phrase in enumerate(chain):
            opens = graph.nodes[phrase]["opens"] if phrase in graph else 0
            graph.add_node(phrase, opens=opens + (place == 0))
        for first, second in pairwise(chain):
            if first != second:
                count = graph.get_edge_data(first, second, {"count": 0})["count"]
                graph.add_edge(first, second, count=count + 1)
    return graphs


def to_arrays(graphs: Sequence[nx.DiGraph]) -> dict[str, np.ndarray]:
    nodes = [(topic, *node) for topic, g in enumerate(graphs) for node in g.nodes(data="opens")]
    edges = [(topic, *edge) for topic, g in enumerate(graphs) for edge in g.edges(data="count")]
    return {
        "nodes": narrowed(np.array(nodes)),
        "edges": narrowed(np.array(edges, int).reshape(-1, 4)),
    }


def narrowed(numbers: np.ndarray) -> np.ndarray:
    """In the smallest type that holds them, for storing."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def from_arrays(nodes: np.ndarray, edges: np.ndarray, count: int) -> list[nx.DiGraph]:
    graphs = [nx.DiGraph() for _ in range(count)]
    for topic, phrase, opens in nodes.tolist():
        graphs[topic].add_node(phrase, opens=opens)
    for topic, first, second, times in edges.tolist():
        graphs[topic].add_edge(first, second, count=times)
    return graphs
