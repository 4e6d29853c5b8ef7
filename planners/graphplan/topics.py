"""LDA topics: which graph each story goes into, and which graphs a title should search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

MIN_STORIES_A_TOPIC = 25
MAX_TOPICS = 500
BACKGROUND = 0.2
"""The share of a topic's terms that are taken to come from the corpus at large."""


def topic_count(stories: int) -> int:
    return max(1, min(MAX_TOPICS, stories // MIN_STORIES_A_TOPIC))


@dataclass(frozen=True)
class Topics:
    term_scores: np.ndarray
    """[term, topic]: log p(term | topic), in the stories of the topic's graph."""
    prior: np.ndarray
    """[topic]: the log of its share of the stories."""

    @classmethod
    def fit(
        cls, documents: Sequence[Sequence[int]], terms: int, count: int, iterations: int, seed: int
    ) -> tuple[Self, list[int]]:
        """The topics, and the main one of each document. Topics with no document are left out."""
        import tomotopy

        lda = tomotopy.LDAModel(k=count, seed=seed % 2**31)
        for document in documents:
            # tomotopy passes over an empty document, which would shift all the others.
            lda.add_doc([str(term) for term in document] or [str(terms)])
        lda.train(iterations, workers=1)  # With more, the seed no longer fixes the result.
        main = [int(np.argmax(document.get_topic_dist())) for document in lda.docs]
        used, main_topics, sizes = np.unique(main, return_inverse=True, return_counts=True)
        # Not LDA's own distributions. Under them a topic that lacks a title's common word is as
        # unlikely as one that lacks its rare word, and "Lost at the airport" goes to losing weight.
        counts = np.zeros((terms, len(used)))
        for document, topic in zip(documents, main_topics, strict=True):
            np.add.at(counts[:, topic], list(document), 1)
        background = (counts.sum(1, keepdims=True) + 1) / (counts.sum() + terms)
        shares = (1 - BACKGROUND) * counts / counts.sum(0).clip(min=1) + BACKGROUND * background
        topics = cls(np.log(shares).astype(np.float16), np.log(sizes / sizes.sum()))
        return topics, main_topics.tolist()

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Most terms are in few topics, and have their lowest score in all the others."""
        lowest = self.term_scores.min(1)
        is_higher = self.term_scores > lowest[:, None]
        arrays = {"prior": self.prior, "lowest": lowest, "higher": self.term_scores[is_higher]}
        return arrays | {"is_higher": np.packbits(is_higher, axis=1)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        count = len(arrays["prior"])
        if (scores := arrays.get("term_scores")) is None:  # Older planners store every score.
            scores = arrays["lowest"][:, None].repeat(count, 1)
            scores[np.unpackbits(arrays["is_higher"], 1, count).view(bool)] = arrays["higher"]
        return cls(scores, arrays["prior"])

    def scores(self, terms: Sequence[int]) -> np.ndarray:
        """[topic]: the log-probability of each, together with these terms."""
        return self.prior + self.term_scores[list(terms)].sum(0, dtype=np.float64)

    def about(self, topic: int) -> list[int]:
        """The terms that set a topic apart most."""
        shares = np.exp(self.term_scores, dtype=np.float32)
        lift = self.term_scores[:, topic] - np.log(shares.mean(1))
        return np.argsort(-shares[:, topic] * lift, kind="stable")[:4].tolist()
