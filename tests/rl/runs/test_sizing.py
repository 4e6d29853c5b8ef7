import re

import pytest
import torch
import yaml

from cluster.placement import Node
from rl.config import configure
from rl.runs import monitor, placement
from rl.runs.folder import Run
from rl.runs.sizing import sized_for_gpus
from rl.trainer.memory import ModelSize, tokens_that_fit


def dry_run(analepsis, tmp_path, *settings):
    result = analepsis("train", "--dry-run", "--out", tmp_path / "run", "ray=false", *settings)
    assert result.status == 0, result.err
    return result.out


@pytest.mark.parametrize(
    ("objective", "learners", "stories", "expected"),
    [
        ("supervised", 4, 50_000, (256, 0)),
        ("grpo", 4, 50_000, (32, 1)),
        ("supervised", 4, 640, (20, 0)),
        ("supervised", 12, 100, (12, 0)),
    ],
)
def test_the_batch_suits_the_gpus_and_the_corpus(objective, learners, stories, expected):
    config = configure({"objective": objective, "actors": 1, "samples": 8})
    sized = sized_for_gpus(config, learners, stories, given=())
    assert (sized.batch_size, sized.staleness) == expected and sized.micro_batch_tokens == "auto"


def test_on_a_gpu_only_the_keys_that_were_left_out_change(analepsis, tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "_cluster", lambda _: ([Node(8, 1)], []))
    sized, kept = (
        yaml.safe_load(dry_run(analepsis, tmp_path, "model=tiny", *given))
        for given in ([], ["batch_size=8", "micro_batch_tokens=null"])
    )
    assert (sized["batch_size"], sized["micro_batch_tokens"]) == (9, "auto")
    assert (kept["batch_size"], kept["micro_batch_tokens"]) == (8, None)


def test_grpos_passes_fit_a_laptop(analepsis, tmp_path):
    settings = yaml.safe_load(dry_run(analepsis, tmp_path, "model=tiny-causal", "objective=grpo"))
    assert settings["micro_batch_tokens"] == "auto"
    smollm2 = ModelSize(135e6, 2.4e6, activations=305_280, logits=49_152, cache=34_560)
    assert tokens_that_fit(smollm2, configure({}), 1, False, torch.device("cpu")) == 1858


def test_a_dry_run_estimates_the_memory_of_a_pass(analepsis, tmp_path):
    whole, halved = (
        float(re.search(r"# Memory.*learner needs 1.0 GB, and (\S+) GB", dry_run(*given))[1])
        for n in (1, 2)
        for given in [
            (analepsis, tmp_path, "model=tiny", "batch_size=512", f"gradient_accumulation={n}")
        ]
    )
    assert whole == pytest.approx(2 * halved, abs=0.15) and halved > 1


def test_actors_that_never_start_are_reported_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(monitor, "ACTORS_SECONDS", 0)
    run = Run(tmp_path)
    run.metrics.touch()
    with monitor.monitor(run, configure({"steps": 2, "report_to": []}), start=0, actors=3):
        for step in (1, 2):
            run.logger.log(step, {"rollout/actors": 1}, [])
    assert capsys.readouterr().err.count("Only 1 of 3 actors") == 1
