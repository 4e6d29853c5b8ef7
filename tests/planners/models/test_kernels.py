"""Each compiled or fused path, against `transformers` or plain torch."""

import copy

import numpy as np
import pytest
import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from planners.constraints import Span
from planners.decoding import causal, tree_attention
from planners.decoding.inputs import StepInput
from planners.decoding.runners import model_runner
from planners.models import attention, int8, kernels, lora
from planners.models.copies import sharing_frozen
from planners.models.inference import for_decoding, optimise
from planners.models.int8_llama import Int8Llama
from planners.models.packing import enable_packing
from planners.models.precision import compute_in
from planners.models.settings import LoraSettings
from planners.scoring import score
from planners.sequences import Output

needs_int8 = pytest.mark.skipif(torch.backends.quantized.engine != "x86", reason="needs x86")
SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 300}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
ROWS = [[*range(5, 45)], [*range(5, 25), 7, 8, 9], [3, 4, 5]]


def adapted(family="Llama", **own):
    """With an adapter that has learned something, and no norm or bias at its default."""
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**SIZES, initializer_range=0.08, **own)
    network = transformers.AutoModelForCausalLM.from_config(config).eval()
    enable_packing(network)
    lora._add_adapter(network, LoraSettings(rank=4), [])
    for name, weights in network.named_parameters():
        if weights.ndim == 1 or "lora_B" in name:
            weights.data += (0.3 if weights.ndim == 1 else 0.03) * torch.randn_like(weights)
    return network


@torch.no_grad()
def decoded(network, rows):
    runner = model_runner(network)
    runner.add([row[:2] for row in rows])
    return runner.logits([StepInput(n, [], row[2:]) for n, row in enumerate(rows)])


def own_logits(network, rows):
    return torch.cat([network(torch.tensor([row])).logits[0, 1:] for row in rows])


def error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@needs_int8
@pytest.mark.parametrize("family", ["Llama", "Qwen2", "Qwen3"])
def test_the_int8_pass_is_near_transformers_and_the_same_in_any_batch(family, monkeypatch):
    monkeypatch.setattr(int8, "LEAST_WIDTH", 0)
    optimise(network := adapted(family), quantise=True)
    found = decoded(network, ROWS)
    assert isinstance(for_decoding(network), Int8Llama)
    assert error(found, own_logits(network, ROWS)) < 0.03
    assert found.equal(torch.cat([decoded(network, [row]) for row in ROWS]))

    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # As on a CPU without VNNI.
    optimise(network, quantise=True)
    assert error(decoded(network, ROWS), found) < 0.01


@pytest.mark.parametrize("form", ["along_paths", "under_mask"])
def test_both_forms_of_attention_over_a_tree_are_transformers_own(form, monkeypatch):
    monkeypatch.setattr(tree_attention, "along_paths", getattr(tree_attention, form))
    monkeypatch.setattr(causal, "TOKENS_AT_ONCE", 16)
    network = adapted()
    assert_close(decoded(network, ROWS), own_logits(network, ROWS), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_a_cache_that_is_pruned_keeps_what_its_rows_need(monkeypatch):
    monkeypatch.setattr(causal, "MOST_UNUSED", -99)
    runner = model_runner(network := adapted())
    runner.add([ROWS[2], ROWS[0][:30]])
    runner.logits([StepInput(0, [1] * 9), StepInput(1, ROWS[0][30:35])])
    runner.logits([StepInput(1, ROWS[0][30:36])])
    runner.add([ROWS[1]])
    assert len(runner.cache.tree) == 36 + 3
    found = runner.logits([StepInput(0, ROWS[0][30:]), StepInput(1, [])])
    expected = torch.stack([own_logits(network, [row])[-1] for row in ROWS[:2]])
    assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_the_exponential_has_five_digits():
    powers = np.linspace(-80, 80, 2001, dtype=np.float32)
    assert np.allclose([kernels.exp(each) for each in powers], np.exp(powers), 1e-5, 0)


@pytest.mark.parametrize(("precision", "most"), [(torch.float32, 1e-4), (torch.bfloat16, 0.03)])
def test_an_adapters_pass_and_gradient_are_near_transformers_own(precision, most, monkeypatch):
    """It has a frozen head, fused adapters, and attention by blocks that are worked out again."""
    for name, value in {"QUERIES_AT_ONCE": 8, "MOST_KEPT_KEYS": 16, "has_bf16": bool}.items():
        monkeypatch.setattr(attention, name, value)
    monkeypatch.setattr("planners.models.packing.GRID_TOKENS", 8)
    monkeypatch.setattr("planners.action_log_probs.LOGITS_AT_ONCE", {"cpu": 16})
    theirs = adapted()
    lora.fuse_adapter(ours := copy.deepcopy(theirs))
    compute_in(ours, precision)
    outputs = [Output.given(row[:2], [Span(9, 0, row[2:])]) for row in ROWS]
    scores = score(ours, outputs)
    assert not len(scores.logits)
    expected = torch.nn.functional.cross_entropy(
        own_logits(theirs, ROWS), scores.tokens, reduction="none"
    )
    assert error(scores.losses, expected) < most / 10
    gradients = []
    for network, losses in ((ours, scores.losses), (theirs, expected)):
        losses.sum().backward()
        gradients.append(
            torch.cat([p.grad.flatten() for p in network.parameters() if p.requires_grad])
        )
    assert error(*gradients) < most


def test_large_logits_and_scores_keep_their_differences_in_bf16(monkeypatch):
    monkeypatch.setattr(attention, "has_bf16", bool)
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 1, 2, 40, 16).bfloat16().float()
    queries[..., 0], keys[..., 0] = 20, 20
    exact = scaled_dot_product_attention(queries, keys, values, is_causal=True)
    assert (
        error(attention.causal_attention(queries, keys, values.bfloat16(), 0.25, 0), exact) < 0.01
    )

    network = adapted()
    network.model.embed_tokens.weight.data[:, 0] = 50
    network.lm_head.weight.data[:, 0] = -12
    outputs = [Output.given(row[:2], [Span(9, 0, row[2:])]) for row in ROWS]
    exact = score(network, outputs).losses
    compute_in(network, torch.bfloat16)
    assert own_logits(network, ROWS).max() < -50
    assert (score(network, outputs).losses - exact).abs().max() < 0.02


def test_a_workers_copy_holds_no_frozen_weight_twice():
    network = adapted()
    pairs = zip(network.parameters(), sharing_frozen(network).parameters(), strict=True)
    assert all((own.data_ptr() == other.data_ptr()) != own.requires_grad for own, other in pairs)
