import json

import pytest

from planners.evaluation import EvaluationOptions, outcome_metrics
from rl.runs import evaluation as evaluating
from rl.runs.folder import Run
from rl.trainer.logger import read_lines
from stories.corpus import Corpus
from stories.metrics.measures import figures_of


def test_evaluate_agrees_with_validation_and_with_score(analepsis, trained_run, tmp_path):
    run, saved = Run(trained_run), tmp_path / "stories.jsonl"
    options = ["--data", run.data, "--split", "valid", "--limit", 2, "--json", "--save", saved]
    options += ["--decoding", "paper"]
    figures = json.loads(analepsis("evaluate", run.model, *options).out)
    assert figures["stories"] == 2
    assert figures["ppl"] == pytest.approx(read_lines(run.metrics)[-1]["valid/ppl"], abs=0.01)
    assert figures["ppl_by_batch"] == figures["ppl"]
    for name, (low, high) in figures["intervals"].items():
        assert low <= figures[name] <= high

    gold = tmp_path / "gold.jsonl"
    gold.write_text("".join(s.model_dump_json() + "\n" for s in Corpus(run.data).valid[:2]))
    scored = json.loads(
        analepsis("score", saved, "--references", gold, "--skip-opening", "--json").out
    )
    assert {"bleu_3", "rouge_l", "repeat_2", "length", "labeller_order_accuracy"} < scored.keys()
    # The references' file has titles, which the critic reads and this model was not given.
    shared = scored["intervals"].keys() - {"critic_real"}
    assert {name: figures[name] for name in shared} == {name: scored[name] for name in shared}
    assert analepsis("evaluate", run.model, *options).refused("--save", "new file")


def test_the_table_says_who_judged_the_order(analepsis, trained_run, tmp_path):
    (tmp_path / "raw.txt").write_text("Ann ran home. She had lost her keys. She knocked.\n")
    result = analepsis("evaluate", trained_run, "--data", tmp_path / "raw.txt", "--beams", 2)
    assert "labeller" in result.out and "Perplexity" in result.out


def test_an_overlong_opening_is_not_called_a_missing_one(analepsis, trained_run, tmp_path):
    (tmp_path / "long.txt").write_text(f"Ann ran {'on and ' * 400}on. She fell.\n")
    result = analepsis("evaluate", trained_run, "--data", tmp_path / "long.txt")
    assert result.refused("at most 2,000 characters")


def test_data_that_the_model_cannot_use_is_refused(analepsis, trained_run, tmp_path):
    (tmp_path / "short.jsonl").write_text('{"sentences": ["Ann ran."]}\n')
    result = analepsis("evaluate", trained_run, "--data", tmp_path / "short.jsonl")
    assert result.refused("None of the stories", "opening")
    assert analepsis("evaluate", trained_run, "--data", tmp_path / "none").refused("does not exist")


@pytest.mark.slow
def test_the_cluster_gives_the_figures_of_one_process(trained_run, stories, monkeypatch):
    short = [story.beginning(2) for story in stories[:6]]
    options = EvaluationOptions(temperature=1.0)
    alone = figures_of(outcome_metrics(evaluating.outcomes_of(trained_run, short, options)))
    monkeypatch.setattr(evaluating, "CHUNK", 2)
    spread = figures_of(outcome_metrics(evaluating.outcomes_of(trained_run, short, options)))
    assert alone["length"].count == 6 and spread.keys() == alone.keys()
    for name in alone.keys() - {"faithfulness_shuffled"}:  # That one shuffles within a chunk.
        assert spread[name].value == pytest.approx(alone[name].value, rel=1e-4)
