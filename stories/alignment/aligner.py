"""Aligning stories with their outlines: transport finds each passage, and entailment judges it."""

import os
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain

import torch
from torch import Tensor

from stories.alignment.networks import ENCODER, Encoder, Entailer
from stories.alignment.plan import BETA, Problem, transport_plan
from stories.outline import action
from stories.story import Story, letters
from stories.words import content_roots

OWN_SHARE = 0.3
"""A sentence counts towards an event's delivery if the plan gives the event this much of it."""
MOST_WORDS = 220
"""Of a longer passage, entailment reads this many around the sentence most like the event."""
LEAST_DELIVERY, LEAST_LIKENESS = 0.1, 0.3
"""A passage that has neither of these tells no event."""


@dataclass(frozen=True)
class Alignment:
    plan: Tensor
    """[event, sentence]: how much of each sentence belongs to each event's passage."""
    delivered: list[float]
    """How far each event is told, from 0 to 1."""
    tells: list[int | None]
    """Each sentence's event, counted from 1."""
    problem: Problem

    def of(self, story: Story) -> Story:
        """The story, with its `tells` and `delivered`."""
        delivered = [round(each, 4) for each in self.delivered]
        return story.model_copy(update={"tells": self.tells, "delivered": delivered})


class Aligner:
    """Each network is loaded when it is first needed."""

    def __init__(self, encoder: str | None, entailer: str | None, device: str) -> None:
        self._names, self._device = (encoder or ENCODER, entailer), device
        self._lock = threading.RLock()  # A tokenizer cannot serve two threads at once.

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self._names[0], self._device)

    @cached_property
    def entailer(self) -> Entailer:
        return Entailer(self._names[1], self._device)

    def check(self) -> None:
        with self._lock:
            _ = self.encoder, self.entailer

    def align(self, stories: Sequence[Story], beta: float = BETA) -> list[Alignment]:
        """Each story with its own outline. No result depends on the other stories."""
        if not (problems := self.problems(stories)):
            return []
        plans = [transport_plan(problem, beta) for problem in problems]
        pairs = list(chain(*map(evidence, stories, problems, plans)))
        distinct = list(dict.fromkeys(pairs))
        with self._lock:
            found = self.entailer(*zip(*distinct, strict=True)).tolist()
        log_odds = dict(zip(distinct, found, strict=True))
        scores = [log_odds[pair] if letters(pair[0]) else -torch.inf for pair in pairs]
        by_story = torch.tensor(scores).view(-1, 2).mean(1).split([len(plan) for plan in plans])
        return list(map(_alignment, plans, by_story, problems))

    def aligned(self, stories: Sequence[Story]) -> list[Story]:
        return list(map(Alignment.of, self.align(stories), stories))

    def plans(self, stories: Sequence[Story]) -> list[Tensor]:
        """The transport plans alone, for stories that are known to tell their outlines."""
        return list(map(transport_plan, self.problems(stories)))

    def problems(self, stories: Sequence[Story]) -> list[Problem]:
        texts = [([*map(action, story.outline or ())], story.sentences) for story in stories]
        if not (distinct := list(dict.fromkeys(chain(*chain(*texts))))):
            return []
        with self._lock:
            vectors = dict(zip(distinct, self.encoder(distinct), strict=True))
        return [
            Problem(
                torch.stack([vectors[event] for event in events]),
                torch.stack([vectors[sentence] for sentence in sentences]),
                _shared_words(events, sentences),
                torch.tensor([float(len(each.split()) or 1) for each in sentences]),
                torch.tensor([True, *story.paragraph_starts]).float(),
            )
            for story, (events, sentences) in zip(stories, texts, strict=True)
        ]


@lru_cache(maxsize=2)
def load_aligner(encoder: str | None = None, entailer: str | None = None) -> Aligner:
    """The environment may name other networks, for every command at once."""
    encoder = encoder or os.environ.get("ANALEPSIS_ENCODER")
    entailer = entailer or os.environ.get("ANALEPSIS_ENTAILER")
    return Aligner(encoder, entailer, "cuda" if torch.cuda.is_available() else "cpu")


def _shared_words(events: Sequence[str], sentences: Sequence[str]) -> Tensor:
    """A word counts for less the more events and sentences have it."""
    wanted, found = ([*map(content_roots, texts)] for texts in (events, sentences))
    in_events, in_sentences = Counter(chain(*wanted)), Counter(chain(*found))
    worth = {w: 1 / (count * max(in_sentences[w], 1) ** 0.75) for w, count in in_events.items()}
    return torch.tensor([[sum((worth[w] for w in a & b), 0.0) for b in found] for a in wanted])


def _likeness(problem: Problem) -> Tensor:
    return problem.events @ problem.sentences.T + 0.15 * problem.shared_words


def evidence(story: Story, problem: Problem, plan: Tensor) -> list[tuple[str, str]]:
    """For each event in turn, two stretches of the story, each with the claim to test on it."""
    return [
        (span, claim(event))
        for event, *own in zip(story.outline or (), plan, _likeness(problem), strict=True)
        for span in _spans(story.sentences, *own)
    ]


def claim(event: str) -> str:
    return action(event).rstrip(".") + "."


def _spans(sentences: Sequence[str], shares: Tensor, likeness: Tensor) -> tuple[str, str]:
    """An event's passage, and the three sentences around the one in it that is most like it."""
    own = (shares > OWN_SHARE).nonzero().flatten().tolist() or [int(likeness.argmax())]
    best = own[int(likeness[own].argmax())]
    nearest = sorted(own, key=lambda at: abs(at - best))
    sizes = torch.tensor([len(sentences[at].split()) for at in nearest]).cumsum(0)
    kept = sorted(nearest[: max(1, int((sizes <= MOST_WORDS).sum()))])
    return " ".join(sentences[at] for at in kept), " ".join(sentences[max(0, best - 1) : best + 2])


def _alignment(plan: Tensor, log_odds: Tensor, problem: Problem) -> Alignment:
    """Likeness settles what entailment leaves in doubt. A copy gains no more than a paraphrase."""
    likeness = (_likeness(problem) * (plan > OWN_SHARE)).amax(1)
    delivered = (log_odds + 2 * (likeness.clamp(max=0.7) - LEAST_LIKENESS)).sigmoid()
    is_related = (delivered >= LEAST_DELIVERY) | (likeness >= LEAST_LIKENESS)
    tells = [event + 1 if is_related[event] else None for event in plan.argmax(0).tolist()]
    return Alignment(plan, delivered.tolist(), tells, problem)
