import re

import pytest
import yaml

from cluster.placement import Node
from rl.config import configure
from rl.runs import monitor, placement
from rl.runs.folder import Run


def dry_run(analepsis, tmp_path, *settings):
    result = analepsis("train", "--dry-run", "--out", tmp_path / "run", "ray=false", *settings)
    assert result.status == 0, result.err
    return result.out


def test_on_a_gpu_only_the_keys_that_were_left_out_change(analepsis, tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "_cluster", lambda _: ([Node(8, 1)], []))
    sized, kept = (
        yaml.safe_load(dry_run(analepsis, tmp_path, "model=tiny", *given))
        for given in ([], ["batch_size=8", "micro_batch_tokens=null"])
    )
    assert (sized["batch_size"], sized["micro_batch_tokens"]) == (9, "auto")
    assert (kept["batch_size"], kept["micro_batch_tokens"]) == (8, None)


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
