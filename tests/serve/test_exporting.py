"""An export is the model that it was made from, whatever peft's settings made its adapter."""

import os

import peft
import pytest
import torch
import transformers

import analepsis as api
from planners.models.backbones import load_backbone, save_backbone
from planners.models.inference import for_decoding
from planners.models.manifest import Manifest

TOKENS = torch.arange(5, 25)[None]
VARIANTS = {
    "plain": {},
    "dora": {"use_dora": True},
    "rslora": {"use_rslora": True, "rank_pattern": {"c_fc": 4}},
    "biases": {"bias": "all"},
    "saved norms": {"modules_to_save": ["ln_f"]},
    "saved head": {"modules_to_save": ["lm_head"]},
    "saved embeddings": {"modules_to_save": ["wte", "lm_head"]},
    "adapted head": {"target_modules": ["c_fc", "lm_head"]},
}


@torch.no_grad()
def adapted(folder, **settings):
    """A model folder with an adapter that peft made, and that adapter's logits."""
    torch.manual_seed(0)
    save_backbone(*load_backbone("tiny-causal"), folder / "base")
    base = transformers.AutoModelForCausalLM.from_pretrained(folder / "base")
    settings = {"r": 2, "target_modules": ["c_attn", "c_fc"], "fan_in_fan_out": True} | settings
    network = peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", **settings)).eval()
    for weights in network.parameters():
        weights += 0.2 * torch.randn_like(weights) * weights.requires_grad
    network.save_pretrained(folder / "model" / "story")
    (folder / "model" / "README.md").write_text("This is an adapter.")
    facts = {"is_causal": True, "base_model": str(folder / "base"), "config": {"lora": {"rank": 2}}}
    Manifest(kind="bpot", input="any", length=3, **facts).write(folder / "model")
    return folder / "model", network(TOKENS).logits


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("variant", VARIANTS)
@torch.no_grad()
def test_exports_and_decoding_give_the_logits_of_the_source(analepsis, tmp_path, variant):
    model, expected = adapted(tmp_path, **VARIANTS[variant])
    for name, options in {"merged": ["--merged"], "copy": []}.items():
        result = analepsis("export", model, "--out", tmp_path / name, *options)
        assert result.status == 0, result.err
    networks = [
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "merged" / "story"),
        peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "copy" / "story"),
        for_decoding(api.load(model).model.story_model),
    ]
    for network in networks:
        torch.testing.assert_close(network(TOKENS).logits, expected, atol=1e-4, rtol=1e-4)


def test_an_export_that_would_be_another_model_is_refused(analepsis, tmp_path):
    model, _ = adapted(tmp_path, lora_alpha=1e7)  # Its weights are beyond the range of 16 bits.
    result = analepsis("export", model, "--out", tmp_path / "out", "--merged", "--half")
    assert result.refused("logits", "--half") and not (tmp_path / "out").exists()


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o077, 0o600)])
def test_a_merged_export_has_a_true_card_and_the_usual_rights(analepsis, tmp_path, umask, mode):
    model, out = adapted(tmp_path)[0], tmp_path / "out"
    before = os.umask(umask)
    try:
        analepsis("export", model, "--out", out, "--merged")
    finally:
        os.umask(before)
    card = (out / "README.md").read_text()
    assert "adapter" not in card.lower() and 'load("out")' in card and str(tmp_path) not in card
    assert {file.stat().st_mode & 0o777 for file in out.rglob("*.*")} == {mode}


def test_a_runs_weights_have_the_rights_of_its_other_files(trained_run):
    files = [trained_run / "config.yaml", *trained_run.rglob("*.safetensors")]
    assert len(files) > 3 and len({file.stat().st_mode for file in files}) == 1


def test_an_export_can_keep_a_share_of_an_adapter(analepsis, tmp_path, trained_run):
    model, _ = adapted(tmp_path)
    weights = {}
    for strength in (0, 0.25, 1):
        out = tmp_path / f"at-{strength}"
        analepsis("export", model, "--out", out, "--merged", "--strength", strength)
        network = transformers.AutoModelForCausalLM.from_pretrained(out / "story")
        weights[strength] = torch.cat([each.flatten() for each in network.parameters()])
    assert not weights[0].equal(weights[1])
    torch.testing.assert_close(weights[0.25], weights[0].lerp(weights[1], 0.25))
    assert analepsis("export", trained_run, "--out", tmp_path / "x", "--strength", 0).refused(
        "none"
    )
