"""`engine=vllm`, against a stand-in. Under `make test-gpu` it meets vLLM itself."""

import gc
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import torch

import analepsis as api
from basics.errors import Failure, UserError
from planners.constraints import Span
from planners.decoding import DecoderInput, SamplingParams
from planners.decoding.vllm import VllmEngine
from planners.models.manifest import PLAIN, Manifest
from planners.scoring import score
from rl.config import configure
from rl.tasks.initial_model import initial_model
from rl.trainer.logger import read_lines

SETTINGS = {"engine": "vllm", "lora": {"rank": 20}, "learning_rate": 0.03, "temperature": 0.7}


def vowels(completions, **_):
    return [float(sum(map(text.count, "aeiou"))) for text in completions]


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Gives what the server has recorded."""
    script = Path(__file__).parents[1] / "vllm_stand_in.py"
    (program := tmp_path / "vllm").write_text(f'#!/bin/sh\nexec {sys.executable} {script} "$@"')
    program.chmod(0o755)
    monkeypatch.setenv("ANALEPSIS_VLLM", str(program))
    monkeypatch.setenv("STAND_IN_LOG", str(tmp_path / "served.jsonl"))
    return lambda: read_lines(tmp_path / "served.jsonl")


def is_gone(pid):
    for _ in range(100):
        if not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
            return True
        time.sleep(0.1)
    return False


@pytest.mark.parametrize("ray", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_each_step_is_sampled_with_its_own_adapter(stand_in, quick_chat, tmp_path, ray):
    settings = quick_chat | SETTINGS | {"ray": ray, "steps": 3, "batch_size": 8, "samples": 2}
    run = api.train(out=tmp_path / "run", rewards=[vowels], **settings)
    lines, (start, *served) = read_lines(run / "metrics.jsonl"), stand_in()
    # The policy moves far, and prompts recur, so an old adapter or prefix would show in the ratio.
    assert lines[-1]["policy/kl"] > 0.05
    assert max(line["policy/ratio_error"] for line in lines) < 1e-3
    assert len({each["model"] for each in served}) == 4 and {each["held"] for each in served} == {1}
    gc.collect()
    assert not start["counted"] and is_gone(start["pid"])


def test_replies_end_as_our_decoders_do_and_the_rest_is_refused(stand_in, chat_folder):
    config = configure({"model": chat_folder, "lora.rank": 2})
    model = initial_model(config, Manifest(**PLAIN))
    engine, end = VllmEngine(model.story_model, model.actions, None), model.actions.end
    engine.publish()
    asked = DecoderInput([5, 6, 7], [Span(end, 0, None, "reply", 6)], 99, SamplingParams(1.0))
    [cut] = engine.generate("story", [asked])
    assert (len(cut.tokens), cut.tokens[-1], cut.actions, cut.cut) == (7, end, 6, {0})
    found = score(model.story_model, [cut]).sampled_actions(model.actions, 1.0)
    torch.testing.assert_close(found.log_probs, found.old_log_probs, atol=1e-4, rtol=0)

    engine.actions = replace(model.actions, enders=torch.tensor([end, cut.tokens[2]]))
    [ended] = engine.generate("story", [asked])
    assert (ended.tokens, ended.actions, ended.cut) == ([*cut.tokens[:2], end], 3, set())

    with pytest.raises(UserError, match="cannot decode with beams"):
        engine.generate("story", [replace(asked, sampling=SamplingParams(beams=2))])
    psutil.Process(stand_in()[0]["pid"]).kill()
    with pytest.raises(Failure, match="vLLM has stopped"):
        engine.generate("story", [asked])


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"lora": {"rank": 0}}, "lora.rank"),
        ({"lora": {"rank": 600}}, "at most 512"),
        ({"format": "lines", "max_tokens": None}, "format=chat"),
        ({"precision": "fp32"}, "precision=fp32"),
        ({}, "ANALEPSIS_VLLM"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(quick_chat, tmp_path, monkeypatch, settings, named):
    monkeypatch.setenv("ANALEPSIS_VLLM", "no-such-program")
    given = {k: v for k, v in (quick_chat | SETTINGS | settings).items() if v is not None}
    with pytest.raises(UserError, match=named):
        api.train(out=tmp_path / "run", rewards=[vowels], **given)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_vllm_itself_samples_from_each_version(quick_chat, tmp_path):
    settings = quick_chat | SETTINGS | {"model": "HuggingFaceTB/SmolLM2-135M-Instruct"}
    settings |= {"steps": 4, "max_tokens": 64, "learning_rate": 1e-3}
    run = api.train(out=tmp_path / "run", rewards=[vowels], **settings)
    lines = read_lines(run / "metrics.jsonl")
    assert lines[-1]["policy/kl"] > 0.01 and all(own["policy/ratio_error"] < 0.05 for own in lines)
