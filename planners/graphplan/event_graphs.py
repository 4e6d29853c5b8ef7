"""All that GraphPlan learns from a corpus: building it, storing it, and scoring phrases with it."""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import networkx as nx
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch.nn.functional import logsigmoid

from basics.errors import UserError, first_line
from basics.seeds import derive
from basics.terminal import say
from planners.graphplan import graphs, training
from planners.graphplan.coherence import Coherence
from planners.graphplan.lexicon import Lexicon, title_of
from planners.graphplan.meanings import Meanings
from planners.graphplan.search import SearchGraph, next_scores
from planners.graphplan.settings import PlannerSettings
from planners.graphplan.topics import Topics, topic_count
from planners.sequences import padded
from stories.story import Sketch, Story

TITLE_WEIGHT = 2
"""How many of a story's words a word of its title counts for, in finding topics."""
CANDIDATES_AT_ONCE = 128
"""The vectors of this many candidates fit into the CPU's cache."""


@dataclass(frozen=True)
class EventGraphs:
    lexicon: Lexicon
    topics: Topics
    graphs: list[nx.DiGraph]
    coherence: Coherence
    measures: dict[str, float]
    """τ, the neutral scores and the coherence models' accuracies, from the validation stories."""
    meanings: Meanings | None = None
    _search_graphs: dict[int, tuple[list[int], SearchGraph]] = field(default_factory=dict)

    @classmethod
    def build(
        cls, train: Sequence[Story], valid: Sequence[Story], settings: PlannerSettings, seed: int
    ) -> Self:
        if not any(map(_has_pair, train)):
            raise UserError("No training story has two different phrases, so there is no graph.")
        train = [story for story in train if story.phrases]
        lexicon = Lexicon.learn(train)
        count = settings.topics or topic_count(len(train))
        say(f"Finding {count} topics in {len(train):,} stories.")
        documents = [
            TITLE_WEIGHT * lexicon.terms_of(title_of(story))[: training.MAX_TITLE_TERMS]
            + lexicon.terms_of(story.text)
            for story in train
        ]
        topics, main_topics = Topics.fit(
            documents, len(lexicon.terms), count, settings.lda_iterations, derive(seed, "topics")
        )
        chains = ([lexicon.numbers[phrase] for phrase in story.phrases or ()] for story in train)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(derive(seed, "coherence"))
            coherence = training.train(train, lexicon, settings).half().float()  # As it is stored.
            is_held_out = any(map(_has_pair, valid))
            measured = valid if is_held_out else train
            measures = training.measure(coherence, measured, lexicon, settings.tau)
        if not is_held_out:  # Training stories can set the thresholds, but would flatter the rest.
            measures = {name: measures[name] for name in ("tau", "neutral_event", "neutral_input")}
        found, meanings = graphs.build_graphs(chains, main_topics), None
        if settings.encoder:
            meanings = Meanings.learn(settings.encoder, train, main_topics, lexicon)
        return cls(lexicon, topics, found, coherence, measures, meanings)

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / "lexicon.json").write_text(self.lexicon.model_dump_json(), "utf-8")
        (folder / "measures.json").write_text(json.dumps(self.measures, indent=2))
        arrays = graphs.to_arrays(self.graphs) | self.topics.to_arrays()
        safetensors.numpy.save_file(arrays, folder / "graphs.safetensors")
        weights = {name: value.half() for name, value in self.coherence.state_dict().items()}
        safetensors.torch.save_file(weights, folder / "coherence.safetensors")
        if self.meanings:
            self.meanings.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            lexicon = Lexicon.model_validate_json((folder / "lexicon.json").read_bytes())
            measures = json.loads((folder / "measures.json").read_bytes())
            arrays = safetensors.numpy.load_file(folder / "graphs.safetensors")
            weights = safetensors.torch.load_file(folder / "coherence.safetensors")
            meanings = Meanings.load(folder)
        except (OSError, ValueError, safetensors.SafetensorError) as error:
            cause = first_line(error)
            raise UserError(f"The planner in {folder} is damaged or incomplete: {cause}") from error
        with torch.random.fork_rng(devices=[]):
            coherence = Coherence(lexicon, width=len(weights["negation"]))
        coherence.load_state_dict(weights)
        topics = Topics.from_arrays(arrays)
        found = graphs.from_arrays(arrays["nodes"], arrays["edges"], len(topics.prior))
        return cls(lexicon, topics, found, coherence.eval(), measures, meanings)

    @cached_property
    @torch.no_grad()
    def _views(self) -> tuple[torch.Tensor, ...]:
        """Every phrase's vector as an earlier event, as a later one, and for matching an input."""
        model = self.coherence
        phrases = model.embed(model.parts(self.lexicon.phrases))
        views = (model.as_earlier, model.as_later, model.as_wanted)
        # In double precision, so that a score does not depend on what it is computed beside.
        return tuple(view(phrases).double() for view in views)

    def pair_scores(self, phrases: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """log f_event [earlier, later], and which pairs are exclusive: below τ in either order."""
        earlier, later, _ = self._views
        scores = logsigmoid(earlier[list(phrases)] @ later[list(phrases)].T).numpy()
        low = np.exp(scores) < self.measures["tau"]
        return scores, low & low.T & np.not_equal.outer(phrases, phrases)

    def search_graph(self, topic: int) -> tuple[list[int], SearchGraph]:
        """A topic's phrases, and its graph as the arrays that the search takes. Both are cached."""
        if topic not in self._search_graphs:
            graph = self.graphs[topic]
            nodes, opens = map(list, zip(*graph.nodes(data="opens"), strict=True))
            edges = nx.to_scipy_sparse_array(graph, weight=None, dtype=bool)
            earlier, later, _ = (view.numpy() for view in self._views)
            coherence = _Coherences(earlier, later, np.array(nodes))
            exclusive, starts = self.pair_scores(nodes)[1], np.array(opens, bool)
            self._search_graphs[topic] = nodes, SearchGraph(edges, exclusive, coherence, starts)
        return self._search_graphs[topic]

    @torch.no_grad()
    def embed_titles(self, titles: Sequence[str]) -> tuple[torch.Tensor, ...]:
        """A vector for each title, as `relevance` takes them."""
        terms = [training.title_terms(self.lexicon, title) for title in titles]
        return self._exact.read(padded(terms, torch.device("cpu"), fill=-1)).unbind()

    @cached_property
    def _exact(self) -> Coherence:
        return copy.deepcopy(self.coherence).double()

    def relevance(self, inputs: Sequence[torch.Tensor], phrases: Sequence[int]) -> np.ndarray:
        """The input-event coherence, log f_input, as an [input, phrase] array."""
        wanted = torch.from_numpy(self._views[2].numpy().take(phrases, 0))
        return logsigmoid(torch.stack(list(inputs)) @ wanted.T).numpy()

    def topic_scores(self, title: str) -> np.ndarray:
        scores = self.topics.scores(self.lexicon.terms_of(title))
        return scores + self.meanings.topic_scores(title) if self.meanings else scores

    def about(self, topic: int) -> list[str]:
        return [self.lexicon.terms[term] for term in self.topics.about(topic)]

    def score_sketch(self, text: str, sketch: Sketch, decay: float) -> tuple[list[float], bool]:
        """Eq. 3 for each event of a sketch, and whether two of them exclude each other.

        An event with no known phrase scores half-way between true and random pairs: a planner
        should gain nothing by leaving the graph.
        """
        phrases = [self.lexicon.phrase_of(event) if event else None for event in sketch.events]
        known = np.array([phrase is not None for phrase in phrases])
        numbers = [self.lexicon.numbers.get(phrase or "", 0) for phrase in phrases]
        coherence, exclusive = self.pair_scores(numbers)
        # The model never saw a phrase paired with itself, and would make repeating it pay.
        scored = np.outer(known, known) & np.not_equal.outer(numbers, numbers)
        coherence = np.where(scored, coherence, self.measures["neutral_event"])
        relevance = self.relevance(self.embed_titles([text]), numbers)[0]
        relevance = np.where(known, relevance, self.measures["neutral_input"])
        scores = [next_scores(coherence[:t], relevance, decay)[t] for t in range(len(phrases))]
        return [float(score) for score in scores], bool((exclusive & scored).any())


@dataclass(frozen=True)
class _Coherences:
    """log f_event between a graph's nodes, on demand: a search reads few of the pairs."""

    earlier: np.ndarray
    later: np.ndarray
    phrases: np.ndarray

    def __getitem__(self, cells: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        first, second = (self.phrases[nodes] for nodes in cells)
        logits = np.empty(first.shape)
        for start in range(0, len(second), CANDIDATES_AT_ONCE):
            few = ..., slice(start, start + CANDIDATES_AT_ONCE)
            earlier, later = self.earlier.take(first[few], 0), self.later.take(second[few], 0)
            logits[few] = np.vecdot(earlier, later)
        return logsigmoid(torch.from_numpy(logits)).numpy()


def _has_pair(story: Story) -> bool:
    return len(set((story.phrases or [])[: training.WINDOW])) > 1
