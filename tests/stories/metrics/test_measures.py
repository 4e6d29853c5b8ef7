import json
import math
import random
from statistics import fmean, stdev

import numpy as np
import pytest
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU

from stories.metrics.display import report
from stories.metrics.intervals import Distinct, Figure, Summed
from stories.metrics.measures import Prediction, measure


def values(*written):
    return {key: figure.value for key, figure in measure(written).items()}


def drawn(seed, count=200):
    """Stories whose words follow Zipf's law, as people's do."""
    rng = np.random.default_rng(seed)
    return [list(map(str, rng.zipf(1.4, rng.integers(10, 40)))) for _ in range(count)]


def test_repetition_and_variety_ignore_case_but_not_punctuation():
    found = values(Prediction("The cat  the\nCAT."), Prediction("a b A B"), Prediction(""))
    assert found["repeat_2"] == pytest.approx(100 / 3)
    assert found["repeat_3"] == 0
    assert found["distinct_1"] == pytest.approx(100 * 5 / 8)
    assert found["distinct_2"] == pytest.approx(100 * 5 / 6)
    assert found["length"] == pytest.approx(8 / 3)


def test_overlap_is_what_the_libraries_give(stories):
    class WhiteSpace:
        tokenize = staticmethod(str.split)

    rng = random.Random(0)
    references = [story.text for story in stories[:40]]
    texts = [" ".join(w for w in text.split() if rng.random() < 0.7) for text in references]
    texts[3], references[5], texts[7] = "", "", "Café"
    found = values(*map(Prediction, texts, references))

    bleu = BLEU(lowercase=True, tokenize="none", max_ngram_order=3)
    rouge = RougeScorer(["rougeL"], tokenizer=WhiteSpace())
    scores = map(rouge.score, map(str.lower, references), map(str.lower, texts))
    assert found["bleu_3"] == pytest.approx(bleu.corpus_score(texts, [references]).score)
    assert found["rouge_l"] == pytest.approx(100 * fmean(s["rougeL"].fmeasure for s in scores))
    assert 10 < found["bleu_3"] < 90


def test_plan_figures_pool_the_pairs_and_verbs_of_all_stories():
    found = values(
        Prediction("a", None, [True, True, False], ["vague", "after"], ["before", "after"]),
        Prediction("b", None, [True], ["after", "before"], ["vague", "before"]),
        Prediction("c"),
    )
    assert found["faithfulness"] == 75
    assert found["labeller_order_accuracy"] == 75
    assert found["labeller_after_accuracy"] == 50
    assert found["labeller_order_diversity"] == 1.5


def test_a_figure_with_nothing_to_measure_is_left_out():
    assert values() == {}
    assert values(Prediction("", "", [], [], [])) == {"length": 0}
    assert set(values(Prediction("a b", asked=["before"], judged=["before"]))) == {
        *("repeat_2", "distinct_1", "distinct_2", "length"),
        *("labeller_order_accuracy", "labeller_unasked_after", "labeller_order_diversity"),
    }
    undefined = {"plan_dist_2": Distinct([["a"]], 2).figure(), "ppl": Summed([], sum).figure()}
    assert json.loads(report(undefined, 1, as_json=True)) == {
        "stories": 1,
        "intervals": {},
        "counts": {},
    }


def test_the_bootstrap_repeats_and_gives_the_textbook_interval_of_a_share():
    rows = np.array([[story % 2, 1] for story in range(400)])
    figure = Summed(rows, lambda sums: sums[0] / sums[1]).figure()
    assert figure == Summed(rows, lambda sums: sums[0] / sums[1]).figure()
    assert (figure.low, figure.value, figure.high) == pytest.approx((0.451, 0.5, 0.549), abs=0.006)


def test_resamples_with_nothing_to_measure_do_not_spoil_the_interval():
    rows = [[2, 1]] + [[0, 0]] * 20
    figure = Summed(rows, lambda sums: math.exp(float(sums[0]) / float(sums[1]))).figure()
    assert (figure.low, figure.high) == pytest.approx((math.e**2, math.e**2))


@pytest.mark.parametrize("n", [1, 2, 4])
def test_distinct_has_an_interval_around_its_value_as_wide_as_fresh_samples_vary(n):
    figures = [Distinct(drawn(seed), n).figure() for seed in range(40)]
    grams = [tuple(s[at : at + n]) for s in drawn(0) for at in range(len(s) - n + 1)]
    assert figures[0].value == pytest.approx(100 * len(set(grams)) / len(grams))
    assert all(figure.low < figure.value < figure.high for figure in figures)
    spread = 2 * 1.96 * stdev(figure.value for figure in figures)
    assert 0.75 < fmean(figure.high - figure.low for figure in figures) / spread < 1.5


def test_the_report_as_a_table_and_as_json():
    figures = {
        "ppl": Figure(9.876, 9, 10.5, 1200),
        "labeller_order_accuracy": Figure(80, 80, 80, 2),
    }
    assert report(figures, 1200, as_json=False).splitlines() == [
        "1,200 stories       Value   95% interval  Stories",
        "Perplexity           9.88  9.00 to 10.50    1,200",
        "Order as asked (%)  80.00              -        2",
        "",
        "The order and flashback figures are judged by our labeller, not by people.",
    ]
    assert json.loads(report(figures, 1200, as_json=True)) == {
        "stories": 1200,
        "ppl": 9.88,
        "labeller_order_accuracy": 80,
        "intervals": {"ppl": [9, 10.5], "labeller_order_accuracy": [80, 80]},
        "counts": {"ppl": 1200, "labeller_order_accuracy": 2},
    }
