"""What a pretrained sentence encoder adds to a planner: any title can be set against its topics,
and against the wordings of their phrases."""

import random
import shutil
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
import torch
from pydantic import BaseModel
from torch.nn.functional import normalize

from basics.terminal import say
from planners.graphplan import wordings
from planners.graphplan.graphs import narrowed
from planners.graphplan.lexicon import Lexicon, title_of
from planners.graphplan.training import MAX_TITLE_TERMS
from stories.alignment.networks import Encoder
from stories.story import Story
from stories.words import content_roots

TEXTS, ARRAYS, OWN_ENCODER = "meanings.json", "meanings.safetensors", "encoder"
TOPIC_WEIGHT, PHRASE_WEIGHT = 45.0, 8.0
"""What a cosine counts for, beside a topic's log-probability and beside log f_input."""
BORROWED = 150
"""The most wordings of other topics that each word of a title brings along."""
UNWORDED, MISPLACED = 0.8, 0.4
"""What is taken off a cosine: for a phrase that has no wording, and for one that belongs at the
other end of a story."""


class Texts(BaseModel):
    encoder: str
    parts: list[str]


class Meanings:
    def __init__(self, texts: Texts, centres: np.ndarray, rows: np.ndarray) -> None:
        """`centres` has each topic's mean title, and `rows` are those of `wordings.learn`."""
        self._texts, self._centres, self._rows = texts, centres, rows
        self._lock = threading.Lock()  # A tokenizer cannot serve two threads at once.
        self._title = lru_cache(4096)(lambda text: self._embed([text])[0])
        self._of_topic = lru_cache(None)(lambda topic: self._embedded(rows[rows[:, 0] == topic]))
        self._borrowed = lru_cache(256)(self._with_words_of)

    @classmethod
    def learn(
        cls, encoder: str, stories: Sequence[Story], topics: Sequence[int], lexicon: Lexicon
    ) -> Self:
        say(f"Embedding {len(stories):,} titles.")
        titles = Encoder(encoder, "cpu")(list(map(title_of, stories)))
        sums = torch.zeros(max(topics) + 1, titles.shape[1])
        centres = normalize(sums.index_add(0, torch.tensor(topics), titles)).half().numpy()
        parts, rows = wordings.learn(stories, topics, lexicon)
        return cls(Texts(encoder=encoder, parts=parts), centres, rows)

    def save(self, folder: Path) -> None:
        texts = self._texts
        if Path(texts.encoder).is_dir():  # It could not be found again on another machine.
            shutil.copytree(texts.encoder, folder / OWN_ENCODER)
            texts = texts.model_copy(update={"encoder": OWN_ENCODER})
        (folder / TEXTS).write_text(texts.model_dump_json(), "utf-8")
        arrays = {"centres": self._centres, "wordings": narrowed(self._rows)}
        safetensors.numpy.save_file(arrays, folder / ARRAYS)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not ((folder / TEXTS).exists() or (folder / ARRAYS).exists()):
            return None
        arrays = safetensors.numpy.load_file(folder / ARRAYS)
        texts = Texts.model_validate_json((folder / TEXTS).read_bytes())
        if texts.encoder == OWN_ENCODER:
            texts.encoder = str(folder / OWN_ENCODER)
        return cls(texts, arrays["centres"], arrays["wordings"])

    def topic_scores(self, title: str) -> np.ndarray:
        return TOPIC_WEIGHT * (self._centres @ self._title(title))

    def phrase_scores(self, title: str, topics: Sequence[int], nodes: Sequence[int]) -> np.ndarray:
        """Each phrase scores by the wording that is most like the title, in any of these topics."""
        likeness = np.full(max([*nodes, self._rows[:, 1].max(initial=0)]) + 1, -UNWORDED)
        for topic in topics:
            rows, own = self._wordings(title, topic)
            np.maximum.at(likeness, rows[:, 1], own)
        return PHRASE_WEIGHT * (likeness[list(nodes)] - 1)

    def timing(self, topic: int, nodes: list[int], length: int) -> np.ndarray:
        """[position, node]: the price of a phrase that the topic's stories have somewhere else."""
        rows = self._of_topic(topic)[0]
        counts, sums = (
            np.bincount(rows[:, 1], w, max(nodes) + 1)[nodes] for w in (None, rows[:, 5])
        )
        places = np.where(counts, sums / counts.clip(min=1) / wordings.PLACES, 0.5)
        return -PHRASE_WEIGHT * MISPLACED * abs(places - np.linspace(0, 1, length)[:, None])

    def outline(
        self, title: str, topic: int, path: Sequence[int], spelled: Sequence[str], seed: int
    ) -> list[str]:
        """A line for each phrase, in the wording most like the title that brings a new object."""
        rows, likeness = self._wordings(title, topic)
        person, lines = random.Random(seed).choice(wordings.PEOPLE), list[str]()
        for phrase, rest, place in zip(path, spelled, np.linspace(0, 1, len(path)), strict=True):
            subject = ""
            if len(own := np.flatnonzero(rows[:, 1] == phrase)):
                away = abs(rows[own, 5] / wordings.PLACES - place)
                best = rows[own[(likeness[own] - MISPLACED * away).argmax()]]
                subject, rest = self._texts.parts[best[2]], self._said(best[3:5])
                likeness = likeness - (rows[:, 4] == best[4])
            lines.append(wordings.line(subject, rest, person, person[0] in "".join(lines)))
        return wordings.qualified(title, lines)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._texts.encoder, "cpu")

    def _wordings(self, title: str, topic: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that a plan may use, and how like the title each is."""
        rows, vectors = zip(self._of_topic(topic), self._borrowed(title), strict=True)
        return np.concatenate(rows), np.concatenate([own @ self._title(title) for own in vectors])

    def _with_words_of(self, title: str) -> tuple[np.ndarray, np.ndarray]:
        """Few topics have a butterfly, but any with `caught` can borrow `caught a butterfly`."""
        found = [self._rows[:0]]
        for root in sorted(content_roots(title) & self._parts_with.keys())[:MAX_TITLE_TERMS]:
            rows = self._rows[np.isin(self._rows[:, [2, 4]], self._parts_with[root]).any(1)]
            _, firsts, counts = np.unique(rows[:, 1:5], True, return_counts=True, axis=0)
            found.append(rows[firsts[np.argsort(-counts, kind="stable")[:BORROWED]]])
        return self._embedded(np.concatenate(found))

    @cached_property
    def _parts_with(self) -> dict[str, list[int]]:
        numbers = defaultdict(list)
        for number, part in enumerate(self._texts.parts):
            for root in content_roots(part):
                numbers[root].append(number)
        return dict(numbers)

    def _embedded(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The spare text allows for no rows.
        return rows, self._embed([*map(self._said, rows[:, 2:5]), ""])[:-1]

    def _said(self, parts: np.ndarray) -> str:
        return " ".join(self._texts.parts[part] for part in parts).strip()

    def _embed(self, texts: list[str]) -> np.ndarray:
        with self._lock:
            return self._encoder(texts).numpy()
