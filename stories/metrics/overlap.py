"""BLEU-3 and ROUGE-L: how closely each story matches its reference.

Both take pairs of a story and its reference, in lower case and with single spaces.
"""

from collections.abc import Sequence
from types import SimpleNamespace

from rouge_score.rouge_scorer import RougeScorer  # type: ignore[import-untyped, unused-ignore]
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
    # The library's own tokeniser would drop punctuation, and every letter outside a to z.
    scorer = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=str.split))
    rows = [(scorer.score(reference, text)["rougeL"].fmeasure, 1) for text, reference in pairs]
    return Summed(rows, lambda sums: 100 * sums[0] / sums[1])
