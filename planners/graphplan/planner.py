"""Planning: choosing graphs for a title, searching them, and listing what may come next."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
import torch

from basics.batches import batches
from basics.errors import UserError, excerpt
from basics.seeds import derive
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.search import any_path, beam_search, next_scores
from planners.graphplan.settings import PlannerSettings
from planners.request import GenerationRequest
from planners.results import NextPhrase, NextPhrases, Plan

Pins = Sequence[int | None]

TITLES_AT_ONCE = 64
MAX_GRAPHS_FOR_CHOICES = 10
"""For a length that few graphs can reach, `next` would otherwise try every node of them all."""
MAX_EMBEDDED_GRAPHS = 12
"""The most that one title has embedded. A very long plan would otherwise go through them all."""
TOPIC_WEIGHT = 0.5
"""The weight of a topic's log-probability, relative to input coherence, in choosing a graph."""
WHIM = 2.5
"""How far a seed moves every phrase's fit, for each degree of temperature. An encoder's scores lie
so far apart that the beam would else lead nearly every first phrase to the same plot."""


class ScoredPath(NamedTuple):
    topic: int
    phrases: list[int]
    score: float
    """The sum of eq. 3, or -inf if the graph has no path."""
    fit: float
    """The input coherence of its phrases, as the seed moved it."""


@dataclass(frozen=True)
class Planner:
    event_graphs: EventGraphs
    settings: PlannerSettings
    decay: float
    walk: bool = False
    """Whether to walk at random and only avoid exclusive pairs, as the paper's GR baseline does."""

    def plan(
        self, requests: Sequence[GenerationRequest], phrases: Sequence[str | None]
    ) -> list[Plan]:
        """A plan for each request's title, in which the phrases that are not `None` are pinned."""
        pins = self._pins(phrases)
        titles = [request.text for request in requests]
        inputs = self.event_graphs.embed_titles(titles)
        suits = cache(lambda topic: _holds(self.event_graphs.graphs[topic], pins))
        odds = list(map(self.event_graphs.topic_scores, titles))
        ranked = [filter(suits, map(int, np.argsort(-own, kind="stable"))) for own in odds]
        most = MAX_EMBEDDED_GRAPHS if self.event_graphs.meanings else None
        topics = [islice(own, most) for own in ranked]
        best: dict[int, tuple[float, ScoredPath]] = {}
        width = 1 if self.walk else self.settings.graphs
        while waiting := [index for index in range(len(requests)) if index not in best]:
            by_topic = defaultdict(list)
            for index in waiting:
                if not (next_best := list(islice(topics[index], width))):
                    best[index] = 0, self._last_resort(requests[index], inputs[index], pins)
                for topic in next_best:
                    by_topic[topic].append(index)
            for topic, indices in sorted(by_topic.items()):
                found = self.search(topic, [(requests[i], inputs[i]) for i in indices], pins)
                for index, path in zip(indices, found, strict=True):
                    # A title's best topic is often wrong, so input coherence counts too.
                    fit = path.fit + TOPIC_WEIGHT * odds[index][topic]
                    if path.score > -math.inf and (index not in best or fit > best[index][0]):
                        best[index] = fit, path
        return [self._plan(request, best[index][1]) for index, request in enumerate(requests)]

    def next(self, text: str, phrases: Sequence[str], length: int | None = None) -> NextPhrases:
        """The candidates of eq. 2 after these phrases, in the title's best graphs with them.

        With `length`, the choices are those that `plan` can finish at that length.
        """
        event_graphs, lexicon = self.event_graphs, self.event_graphs.lexicon
        path = [pin for pin in self._pins(phrases) if pin is not None]
        if not (topics := self._topics_with(text, path)):
            raise self._no_path(path)
        topics = topics[:MAX_GRAPHS_FOR_CHOICES] if length else topics
        found = ((topic, own) for topic in topics if (own := self._following(topic, path, length)))
        offers = dict(islice(found, self.settings.graphs))
        offered = set().union(*offers.values())
        nodes = path + sorted(offered)
        coherence, exclusive = event_graphs.pair_scores(nodes)
        relevance = event_graphs.relevance(event_graphs.embed_titles([text]), nodes)[0]
        if meanings := event_graphs.meanings:
            relevance += meanings.phrase_scores(text, list(offers), nodes)
        scores = next_scores(coherence[: len(path)], relevance, self.decay)
        answer = NextPhrases(choices=[], excluded=[], warning=self._warning(text))
        for place in sorted(range(len(path), len(nodes)), key=lambda place: -scores[place]):
            phrase = lexicon.phrases[nodes[place]]
            if exclusive[: len(path), place].any():
                answer.excluded.append(phrase)
                answer.excluded_words.append(lexicon.show(phrase))
            else:
                words, score = lexicon.show(phrase), scores[place]
                answer.choices.append(NextPhrase(phrase=phrase, words=words, score=score))
        if length and not answer.choices:
            answer.warning = f"Nothing that follows these phrases leads to a plan of {length}."
        elif not offered:
            answer.warning = "Nothing follows these phrases in any graph."
        return answer

    def search(
        self, topic: int, requests: Sequence[tuple[GenerationRequest, torch.Tensor]], pins: Pins
    ) -> Iterator[ScoredPath]:
        """Each request's best path in one graph."""
        nodes, graph = self.event_graphs.search_graph(topic)
        blind = self.walk or self.settings.start == "random"
        graph = replace(graph, starts=np.ones(len(nodes), bool)) if blind else graph
        temperature = math.inf if blind else self.settings.temperature
        local = [None if pin is None else nodes.index(pin) for pin in pins]
        beam = 1 if self.walk else self.settings.beam
        meanings = self.event_graphs.meanings
        timing = meanings.timing(topic, nodes, len(pins)) if meanings else None
        for batch in batches(requests, TITLES_AT_ONCE):
            asked, inputs = zip(*batch, strict=True)
            relevance = self.event_graphs.relevance(inputs, nodes)
            whims = np.zeros_like(relevance)
            if meanings:
                whims += [self._whims(each, nodes) for each in asked]
                relevance += [meanings.phrase_scores(each.text, [topic], nodes) for each in asked]
                relevance += whims
            draws = self._draws(topic, asked, len(nodes), pins) if temperature else {}
            paths, scores = beam_search(
                graph, relevance, local, self.decay, beam, draws, temperature, timing
            )
            fits = np.take_along_axis(relevance, paths, 1).sum(1).tolist()
            scores -= np.take_along_axis(whims, paths, 1).sum(1)
            for path, score, fit in zip(paths.tolist(), scores.tolist(), fits, strict=True):
                yield ScoredPath(topic, [nodes[node] for node in path], score, fit)

    def _topics_with(self, text: str, pins: Pins) -> list[int]:
        """The topics whose graphs hold the pins, with the title's best first."""
        ranked = np.argsort(-self.event_graphs.topic_scores(text), kind="stable").tolist()
        return [topic for topic in ranked if _holds(self.event_graphs.graphs[topic], pins)]

    def _following(self, topic: int, path: list[int], length: int | None) -> set[int]:
        """What follows the path in one graph, without its dead ends if `length` is given."""
        graph = self.event_graphs.graphs[topic]
        nodes = sorted(set(graph.successors(path[-1]) if path else _openers(graph)) - set(path))
        if length is None:
            return set(nodes)
        # Those that clash stay, to be listed as excluded.
        exclusive = self.event_graphs.pair_scores(path + nodes)[1]
        clashes = (row[: len(path)].any() for row in exclusive[len(path) :])
        rest = [None] * (length - len(path) - 1)
        pairs = zip(nodes, clashes, strict=True)
        return {n for n, clash in pairs if clash or self._any_path(topic, [*path, n, *rest])}

    def _any_path(self, topic: int, pins: Pins) -> list[int] | None:
        nodes, graph = self.event_graphs.search_graph(topic)
        path = any_path(graph, [None if pin is None else nodes.index(pin) for pin in pins])
        return path and [nodes[node] for node in path]

    def _last_resort(
        self, request: GenerationRequest, title: torch.Tensor, pins: Pins
    ) -> ScoredPath:
        """When every beam has died, take the kind of path by which `next` vouches for a choice."""
        for topic in self._topics_with(request.text, pins):
            if path := self._any_path(topic, pins):
                [scored] = self.search(topic, [(request, title)], path)
                return scored
        raise self._no_path(pins)

    def _whims(self, request: GenerationRequest, nodes: list[int]) -> np.ndarray:
        """Gumbel noise for each node, which is the same for a phrase in every graph."""
        chance = np.random.default_rng(derive(request.seed, "whims"))
        return WHIM * self.settings.temperature * chance.gumbel(size=max(nodes) + 1)[nodes]

    def _draws(
        self, topic: int, requests: Sequence[GenerationRequest], nodes: int, pins: Pins
    ) -> dict[int, np.ndarray]:
        """Gumbel noise for the first open position, or for every open position in a walk."""
        positions = [position for position, pin in enumerate(pins) if pin is None]
        chances = [np.random.default_rng(derive(request.seed, topic)) for request in requests]
        return {
            position: np.array([chance.gumbel(size=nodes) for chance in chances])
            for position in (positions if self.walk else positions[:1])
        }

    def _plan(self, request: GenerationRequest, path: ScoredPath) -> Plan:
        lexicon, text, outline = self.event_graphs.lexicon, request.text, None
        phrases = [lexicon.phrases[node] for node in path.phrases]
        if meanings := self.event_graphs.meanings:
            spelled = [re.sub("^not ", "never ", lexicon.spell(phrase)) for phrase in phrases]
            outline = meanings.outline(text, path.topic, path.phrases, spelled, request.seed)
        return Plan(
            phrases=list(phrases),
            words=list(map(lexicon.show, phrases)),
            outline=outline,
            score=round(path.score, 6),
            topic=path.topic,
            warning=self._warning(text),
        )

    def _warning(self, text: str) -> str | None:
        if self.event_graphs.meanings or self.event_graphs.lexicon.terms_of(text):
            return None
        return f"No word of {excerpt(text)} is known, so the plan is not about it."

    def _pins(self, phrases: Sequence[str | None]) -> list[int | None]:
        """The phrases' numbers. Phrases that cannot be in the same plan are refused."""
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
            _, exclusive = self.event_graphs.pair_scores(others + common)
            clashes = exclusive[: len(others), len(others) :].any(0)
            compatible = [lexicon.phrases[n] for n in np.array(common)[~clashes]]
            raise UserError(
                f"{self._show(pinned[first])} and {self._show(pinned[second])} are mutually "
                f"exclusive: their coherence, {score:.3f}, is below tau, "
                f"{self.event_graphs.measures['tau']:.3f}. "
                f"{lexicon.nearest(lexicon.phrases[pinned[second]], compatible)}"
            )
        return pins

    def _no_path(self, pins: Pins) -> UserError:
        if all(pin is None for pin in pins):
            problem = f"No graph has a path of {len(pins)} phrases. Ask for a shorter plan."
            return UserError(problem, "length")
        wanted = " -> ".join("?" if pin is None else self._show(pin) for pin in pins)
        advice = "Pin fewer phrases, or leave more room between them."
        return UserError(f"No graph has a path {wanted}. {advice}", "phrases")

    def _show(self, pin: int) -> str:
        return self.event_graphs.lexicon.show(self.event_graphs.lexicon.phrases[pin])


def _holds(graph: nx.DiGraph, pins: Pins) -> bool:
    """Whether a graph has all the pins, and an edge between each two that are neighbours."""
    neighbours = (pair for pair in pairwise(pins) if None not in pair)
    has_nodes = all(pin is None or pin in graph for pin in pins)
    return has_nodes and all(graph.has_edge(*pair) for pair in neighbours)


def _openers(graph: nx.DiGraph) -> list[int]:
    return [node for node, opens in graph.nodes(data="opens") if opens]
