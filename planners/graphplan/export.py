"""Exporting a topic's graph as GraphML, or as a picture of the part around a plan."""

import io
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import networkx as nx

from basics.errors import UserError
from basics.files import check_new_file, write_bytes

PICTURES = (".png", ".svg", ".pdf")
NODES_DRAWN = 36
"""A topic has hundreds of phrases, which is too many to label in a picture."""

PLAN, REST = "#c2410c", "#94a3b8"


def check_target(path: Path) -> None:
    if path.suffix.lower() not in (".graphml", *PICTURES):
        raise UserError(f"{path} must end in .graphml or in one of {', '.join(PICTURES)}.")
    check_new_file(path, "--out")


def export_graph(graph: nx.DiGraph, plan: Sequence[str], title: str, path: Path) -> None:
    """Write the graph with the plan marked, in the format that the path's suffix names."""
    graph, content = graph.copy(), io.BytesIO()
    nx.set_node_attributes(graph, {phrase: n for n, phrase in enumerate(plan, start=1)}, "plan")
    nx.set_edge_attributes(graph, dict.fromkeys(pairwise(plan), True), "plan")
    if path.suffix.lower() == ".graphml":
        nx.write_graphml(graph, content)
    else:
        _draw(graph, plan, title, content, path.suffix[1:].lower())
    write_bytes(path, content.getvalue(), replace=False)


def _draw(graph: nx.DiGraph, plan: Sequence[str], title: str, file: io.BytesIO, kind: str) -> None:
    from matplotlib.figure import Figure

    def interest(phrase: str) -> tuple[int, int]:
        ties = sum(graph.has_edge(phrase, p) or graph.has_edge(p, phrase) for p in plan)
        return ties, graph.degree(phrase, weight="count")

    others = sorted((phrase for phrase in graph if phrase not in plan), key=interest, reverse=True)
    shown = nx.DiGraph()
    shown.add_nodes_from([*plan, *others[: max(0, NODES_DRAWN - len(plan))]])
    shown.add_edges_from(edge for edge in graph.edges if edge[0] in shown and edge[1] in shown)
    places = _places(shown, plan)

    figure = Figure(figsize=(12, 8), layout="tight")
    axes = figure.subplots()
    arrows = {"ax": axes, "node_size": 1100, "connectionstyle": "arc3,rad=0.08"}
    steps = list(pairwise(plan))
    rest = [edge for edge in shown.edges if edge not in steps]
    nx.draw_networkx_edges(shown, places, rest, edge_color=REST, width=0.6, alpha=0.5, **arrows)
    arrows["node_size"] = 4500
    nx.draw_networkx_edges(shown, places, steps, edge_color=PLAN, width=2.5, **arrows)
    for phrase, (x, y) in places.items():
        step, label = graph.nodes[phrase].get("plan"), graph.nodes[phrase]["label"]
        box = {"boxstyle": "round", "fc": PLAN if step else "white", "ec": PLAN if step else REST}
        font: dict[str, Any] = {"color": "white" if step else "#334155", "size": 11 if step else 9}
        text = f"{step}. {label}" if step else label
        axes.text(x, y, text, ha="center", va="center", bbox=box, parse_math=False, **font)
    topic, about = graph.graph["topic"], graph.graph["about"]
    heading = f"Topic {topic} ({about}): {len(shown)} of {len(graph)} phrases"
    axes.set_title(f"{title}\n{heading}" if title else heading, parse_math=False)
    axes.set(xlim=(-1.15, 1.15), ylim=(-1.1, 1.1))
    axes.set_axis_off()
    figure.savefig(file, format=kind, dpi=110)


def _places(graph: nx.DiGraph, plan: Sequence[str]) -> dict[str, tuple[float, float]]:
    """The plan from left to right, inside a ring of the other phrases."""
    ring = nx.circular_layout([phrase for phrase in graph if phrase not in plan])
    line = {phrase: (1.8 * (n + 0.5) / len(plan) - 0.9, 0.0) for n, phrase in enumerate(plan)}
    return {phrase: (x, y) for phrase, (x, y) in ring.items()} | line
