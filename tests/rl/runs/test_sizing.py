import re
from types import SimpleNamespace

import psutil
import pytest
import torch
import transformers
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
        float(re.search(r"# Memory.*learner needs \S+ GB, and (\S+) GB", dry_run(*given))[1])
        for n in (1, 2)
        for given in [
            (analepsis, tmp_path, "model=tiny", "batch_size=512", f"gradient_accumulation={n}")
        ]
    )
    assert whole == pytest.approx(2 * halved, abs=0.15) and halved > 1


SHAPES = {
    "1.7B": transformers.LlamaConfig(
        hidden_size=2048, intermediate_size=8192, num_hidden_layers=24, num_attention_heads=32,
        vocab_size=49152, tie_word_embeddings=True, max_position_embeddings=8192,
    ),
    "8B": transformers.Qwen3Config(
        hidden_size=4096, intermediate_size=12288, num_hidden_layers=36, num_attention_heads=32,
        num_key_value_heads=8, vocab_size=151936,
    ),
}  # fmt: skip


@pytest.fixture
def planned(analepsis, chat_folder, prompts_file, tmp_path):
    """A dry run of 8 groups of 8 long stories, on a model that has no weights to load."""

    def run(size, card, *settings):
        SHAPES[size].dtype = torch.bfloat16
        SHAPES[size].save_pretrained(tmp_path / size)
        transformers.AutoTokenizer.from_pretrained(chat_folder).save_pretrained(tmp_path / size)
        job = f"model={tmp_path / size}", "batch_size=8", "samples=8", "max_tokens=1024"
        flags = "--data", prompts_file, "--dry-run", "--gpu-memory", card
        return analepsis("train", *flags, *job, "rewards=[diversity]", *settings)

    return run


@pytest.mark.parametrize(("size", "card", "weights"), [("1.7B", 24, 3.4), ("8B", 80, 16.4)])
@pytest.mark.parametrize("actors", [0, 1])
def test_lora_rl_fits_one_card(planned, size, card, weights, actors):
    result = planned(size, card, "lora.rank=16", f"actors={actors}")
    assert result.status == 0, result.err
    peak = float(re.search(r"(\S+) GB at most on a card", result.out)[1])
    assert (1 + actors) * weights + 5 < peak < card


def test_what_cannot_fit_is_refused_with_the_setting_to_change(planned):
    assert planned("8B", 80).refused("a card has 80.0 GB", "lora.rank=16")
    assert planned("8B", 40, "lora.rank=16").refused("actors=0")
    assert planned("1.7B", 24, "lora.rank=16", "micro_batch_tokens=30000").refused(
        "Set micro_batch_tokens=auto"
    )


def test_a_run_too_large_for_the_machine_is_refused_before_it_loads(
    planned, analepsis, prompts_file, tmp_path, monkeypatch
):
    planned("8B", 80)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16e9))
    settings = f"model={tmp_path / '8B'}", "rewards=[diversity]", "ray=false"
    result = analepsis("train", "--data", prompts_file, "--out", tmp_path / "run", *settings)
    assert result.refused("this machine has") and not (tmp_path / "run").exists()


def test_actors_that_never_start_are_reported_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(monitor, "ACTORS_SECONDS", 0)
    run = Run(tmp_path)
    run.metrics.touch()
    with monitor.monitor(run, configure({"steps": 2, "report_to": []}), start=0, actors=3):
        for step in (1, 2):
            run.logger.log(step, {"rollout/actors": 1}, [])
    assert capsys.readouterr().err.count("Only 1 of 3 actors") == 1
