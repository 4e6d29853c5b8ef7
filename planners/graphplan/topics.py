"""LDA topics: which graph each story goes into, and which graphs a title should search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

MIN_STORIES_A_TOPIC = 25
MAX_TOPICS = 500


def topic_count(stories: int) -> int:
    return max(1, min(MAX_TOPICS, stories // MIN_STORIES_A_TOPIC))


@dataclass(frozen=True)
class Topics:
    term_scores: np.ndarray
    """[term, topic]: log p(term | topic)."""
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
        scores = np.full((terms + 1, len(used)), -30, np.float16)
        known = [int(term) for term in lda.used_vocabs]
        scores[known] = np.log([lda.get_topic_word_dist(int(topic)) for topic in used]).T
        return cls(scores[:terms], np.log(sizes / sizes.sum())), main_topics.tolist()

    def ranked(self, terms: Sequence[int]) -> list[int]:
        """All topics, from the likeliest to have produced these terms."""
        scores = self.prior + self.term_scores[list(terms)].sum(0, dtype=np.float64)
        return np.argsort(-scores, kind="stable").tolist()
