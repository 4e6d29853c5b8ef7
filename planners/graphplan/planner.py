"""Planning: choosing graphs for a title, searching them, and listing what may come next."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
import torch
from pydantic import BaseModel

from basics.errors import UserError, excerpt
from basics.seeds import derive
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.search import beam_search, next_scores
from planners.graphplan.settings import PlannerSettings

Pins = Sequence[int | None]

TITLES_AT_ONCE = 64
TOPIC_WEIGHT = 0.5
"""What a topic's log-probability counts for, beside input coherence, in choosing among graphs."""


class Plan(BaseModel):
    """A chain of phrases. Set one to `None`, and `write` plans that position again."""

    phrases: list[str | None]
    words: list[str] = []
    """The phrases with their stems as whole words."""
    score: float | None = None
    """Eq. 3, summed over the positions."""
    topic: int | None = None
    warning: str | None = None


class Choice(BaseModel):
    phrase: str
    words: str
    score: float


class Choices(BaseModel):
    """What may follow some phrases, best first, and what the graph offers but τ excludes."""

    choices: list[Choice]
    excluded: list[str]
    warning: str | None = None


@dataclass(frozen=True)
class Query:
    text: str
    seed: int


class Route(NamedTuple):
    topic: int
    phrases: list[int]
    score: float
    """-inf if the graph has no path."""
    fit: float
    """The part of the score that is input coherence."""


@dataclass(frozen=True)
class Planner:
    event_graphs: EventGraphs
    settings: PlannerSettings
    decay: float
    walk: bool = False
    """The paper's GR: each step is random, and only exclusive sets are heeded."""

    def plan(self, queries: Sequence[Query], phrases: Sequence[str | None]) -> list[Plan]:
        """A plan for each query that holds the phrases which are not `None`, where they stand."""
        pins = self._pins(phrases)
        inputs = (
            self.event_graphs.read_all([query.text for query in queries]).unbind()
            if queries
            else ()
        )
        suits = cache(lambda topic: _holds(self.event_graphs.graphs[topic], pins))
        terms = map(self.event_graphs.lexicon.terms_of, (query.text for query in queries))
        odds = list(map(self.event_graphs.topics.scores, terms))
        topics = [filter(suits, map(int, np.argsort(-own, kind="stable"))) for own in odds]
        best: dict[int, tuple[float, Route]] = {}
        width = 1 if self.walk else self.settings.graphs
        while waiting := [index for index in range(len(queries)) if index not in best]:
            by_topic = defaultdict(list)
            for index in waiting:
                if not (next_best := list(islice(topics[index], width))):
                    raise UserError(self._no_path(pins))
                for topic in next_best:
                    by_topic[topic].append(index)
            for topic, indices in sorted(by_topic.items()):
                found = self.search(topic, [(queries[i], inputs[i]) for i in indices], pins)
                for index, path in zip(indices, found, strict=True):
                    # A title's best topic is often wrong, so input coherence has its say too.
                    fit = path.fit + TOPIC_WEIGHT * odds[index][topic]
                    if path.score > -math.inf and (index not in best or fit > best[index][0]):
                        best[index] = fit, path
        return [self._plan(query.text, best[index][1]) for index, query in enumerate(queries)]

    def next(self, text: str, phrases: Sequence[str]) -> Choices:
        """The candidates of eq. 2 after these phrases, in the title's best graphs with them."""
        event_graphs, lexicon = self.event_graphs, self.event_graphs.lexicon
        path = [pin for pin in self._pins(phrases) if pin is not None]
        graphs = (event_graphs.graphs[topic] for topic in self._ranked_topics(text))
        offers = [
            set(graph.successors(path[-1]) if path else _openers(graph)) - set(path)
            for graph in graphs
            if _holds(graph, path)
        ]
        if not offers:
            raise UserError(self._no_path(path))
        offered = set().union(*islice(filter(None, offers), self.settings.graphs))
        nodes = path + sorted(offered)
        coherence, exclusive = event_graphs.pair_scores(nodes)
        relevance = event_graphs.relevance([event_graphs.read(text)], nodes)[0]
        scores = next_scores(coherence[: len(path)], relevance, self.decay)
        answer = Choices(choices=[], excluded=[], warning=self._warning(text))
        if not offered:
            answer.warning = "Nothing follows these phrases in any graph."
        for place in sorted(range(len(path), len(nodes)), key=lambda place: -scores[place]):
            phrase = lexicon.phrases[nodes[place]]
            if exclusive[: len(path), place].any():
                answer.excluded.append(phrase)
            else:
                choice = Choice(phrase=phrase, words=lexicon.show(phrase), score=scores[place])
                answer.choices.append(choice)
        return answer

    def search(
        self, topic: int, queries: Sequence[tuple[Query, torch.Tensor]], pins: Pins
    ) -> Iterator[Route]:
        """Each query's best path in one graph."""
        nodes, arena = self.event_graphs.arena(topic)
        blind = self.walk or self.settings.start == "random"
        arena = replace(arena, starts=np.ones(len(nodes), bool)) if blind else arena
        temperature = math.inf if blind else self.settings.temperature
        local = [None if pin is None else nodes.index(pin) for pin in pins]
        beam = 1 if self.walk else self.settings.beam
        for start in range(0, len(queries), TITLES_AT_ONCE):
            asked, inputs = zip(*queries[start : start + TITLES_AT_ONCE], strict=True)
            relevance = self.event_graphs.relevance(inputs, nodes)
            draws = self._draws(topic, asked, len(nodes), pins) if temperature else {}
            paths, scores = beam_search(
                arena, relevance, local, self.decay, beam, draws, temperature
            )
            fits = np.take_along_axis(relevance, paths, 1).sum(1).tolist()
            for path, score, fit in zip(paths.tolist(), scores.tolist(), fits, strict=True):
                yield Route(topic, [nodes[node] for node in path], score, fit)

    def _draws(
        self, topic: int, queries: Sequence[Query], nodes: int, pins: Pins
    ) -> dict[int, np.ndarray]:
        """Noise for the positions that chance decides: the first open one, or in a walk all."""
        positions = [position for position, pin in enumerate(pins) if pin is None]
        chances = [np.random.default_rng(derive(query.seed, topic)) for query in queries]
        return {
            position: np.array([chance.gumbel(size=nodes) for chance in chances])
            for position in (positions if self.walk else positions[:1])
        }

    def _plan(self, text: str, path: Route) -> Plan:
        lexicon = self.event_graphs.lexicon
        phrases = [lexicon.phrases[node] for node in path.phrases]
        return Plan(
            phrases=list(phrases),
            words=list(map(lexicon.show, phrases)),
            score=round(path.score, 6),
            topic=path.topic,
            warning=self._warning(text),
        )

    def _warning(self, text: str) -> str | None:
        if self.event_graphs.lexicon.terms_of(text):
            return None
        return f"No word of {excerpt(text)} is known, so the plan is not about it."

    def _ranked_topics(self, text: str) -> list[int]:
        return self.event_graphs.topics.ranked(self.event_graphs.lexicon.terms_of(text))

    def _pins(self, phrases: Sequence[str | None]) -> list[int | None]:
        """The phrases' numbers, if they can stand in one plan."""
        lexicon = self.event_graphs.lexicon
        pins = [None if p is None else lexicon.numbers[lexicon.find(p)] for p in phrases]
        pinned = [pin for pin in pins if pin is not None]
        if twice := [pin for pin in pinned if pinned.count(pin) > 1]:
            raise UserError(f"{self._show(twice[0])} is pinned twice; no phrase recurs in a plan.")
        scores, exclusive = self.event_graphs.pair_scores(pinned)
        for first, second in np.argwhere(exclusive)[:1]:
            score = np.exp(max(scores[first, second], scores[second, first]))
            others = [pin for pin in pinned if pin != pinned[second]]
            common = [n for n in range(min(len(lexicon.phrases), 2000)) if n not in pinned]
            clashes = self.event_graphs.pair_scores(others + common)[1][
                : len(others), len(others) :
            ]
            fitting = [lexicon.phrases[n] for n in np.array(common)[~clashes.any(0)]]
            raise UserError(
                f"{self._show(pinned[first])} and {self._show(pinned[second])} are mutually "
                f"exclusive: their coherence, {score:.3f}, is below tau, "
                f"{self.event_graphs.measures['tau']:.3f}. "
                f"{lexicon.nearest(lexicon.phrases[pinned[second]], fitting)}"
            )
        return pins

    def _no_path(self, pins: Pins) -> str:
        if all(pin is None for pin in pins):
            return f"No graph has a path of {len(pins)} phrases. Ask for a shorter plan."
        wanted = " -> ".join("?" if pin is None else self._show(pin) for pin in pins)
        return f"No graph has a path {wanted}. Pin fewer phrases, or leave more room between them."

    def _show(self, pin: int) -> str:
        return self.event_graphs.lexicon.show(self.event_graphs.lexicon.phrases[pin])


def _holds(graph: nx.DiGraph, pins: Pins) -> bool:
    """Whether a graph has all the pins, and an edge between each two that are neighbours."""
    neighbours = (pair for pair in pairwise(pins) if None not in pair)
    has_nodes = all(pin is None or pin in graph for pin in pins)
    return has_nodes and all(graph.has_edge(*pair) for pair in neighbours)


def _openers(graph: nx.DiGraph) -> list[int]:
    return [node for node, opens in graph.nodes(data="opens") if opens]
