"""BLEU-3 and ROUGE-L: how closely each story matches its reference.

Both take pairs of a story and its reference, in lower case and with single spaces.
"""

from collections.abc import Sequence

from rapidfuzz.distance import LCSseq
from sacrebleu.metrics.bleu import BLEU

from stories.metrics.intervals import Summed, Values


def bleu_3(pairs: Sequence[tuple[str, str]]) -> Summed:
    """Corpus BLEU, which is a function of the sums of each story's counts."""
    bleu = BLEU(tokenize="none", max_ngram_order=3, force=True)
    scores = (bleu.corpus_score([text], [[reference]]) for text, reference in pairs)

    def of_corpus(sums: Values) -> float:
        length, reference_length, *grams = map(int, sums)
        return BLEU.compute_bleu(
            grams[:3], grams[3:], length, reference_length, bleu.smooth_method, max_ngram_order=3
        ).score

    return Summed([[s.sys_len, s.ref_len, *s.counts, *s.totals] for s in scores], of_corpus)


def rouge_l(pairs: Sequence[tuple[str, str]]) -> Summed:
    """The mean F-measure."""
    # rouge-score gives the same values, but from a table with a cell for each pair of words.
    words = ((text.split(), reference.split()) for text, reference in pairs)
    rows = [(2 * LCSseq.similarity(a, b) / (len(a) + len(b) or 1), 1) for a, b in words]
    return Summed(rows, lambda sums: 100 * sums[0] / sums[1])
