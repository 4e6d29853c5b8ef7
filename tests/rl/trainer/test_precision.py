"""bf16, emulated on the CPU: what stays in fp32, and how near the actors are to the learner."""

import pytest
import torch
from safetensors.torch import load_file

import analepsis as api
from benchmarks.backbone import SMALL, random_llama
from planners.critic.reader import Reader
from planners.decoding import static
from planners.decoding.kv_cache import KVCache
from planners.models import precision
from planners.models.inference import for_decoding
from planners.models.manifest import Manifest
from planners.scoring import score
from planners.writing import sketch_input
from rl.config import configure
from rl.rollout.worker import RolloutWorker
from rl.runs import assembly
from rl.runs.folder import Run
from rl.tasks.initial_model import initial_model
from rl.trainer.checkpoints import Checkpoint
from rl.trainer.deepspeed_learner import DeepSpeedLearner
from rl.trainer.learner import Learner
from stories.story import Sketch
from tests.drafts import draft
from tests.rl.stages import make_task, step_with_gradients, trainer_of

CPU, MANIFEST = torch.device("cpu"), Manifest(kind="bpot", input="opening", length=2)
GRPO = {"objective": "grpo", "rewards": ["length", "diversity"], "dropout": False, "eta": 0}


@pytest.fixture(scope="module")
def rotary(tmp_path_factory):
    return random_llama(tmp_path_factory.mktemp("llama"), SMALL)


@pytest.fixture(scope="module")
def short(stories):
    return [story.beginning(2) for story in stories[:4]]


@pytest.fixture
def fast_cpu(monkeypatch):
    """One with bf16 instructions, on which even a tiny model is wide enough to gain from them."""
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    monkeypatch.setattr(precision, "LEAST_CPU_WIDTH", 0)


def new_task(stories, **settings):
    return make_task(initial_model(configure(settings), MANIFEST), stories, settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "tiny", "objective": "policy_gradient", "dropout": False},
        GRPO | {"lora.rank": 0},
        GRPO | {"lora.rank": 2},
    ],
    ids=["BART", "rotary", "rotary with an adapter"],
)
def test_a_fresh_rollouts_importance_ratio_is_near_1(rotary, short, settings):
    task = new_task(short[:2], **{"model": rotary, "precision": "bf16"} | settings)
    trainer = trainer_of(task, Learner, precision="bf16")
    for step in (1, 2):  # The second has an adapter that is no longer zero.
        metrics = trainer.step(step, last=2)
        assert metrics["policy/ratio_error"] < 0.05
        assert precision.is_mixed(task.model.story_model)
        assert metrics.get("policy/kl", 0) < 1e-3


def test_an_actor_casts_only_the_layers_matrices_and_is_sent_those_in_16_bits(rotary, short):
    trainer = trainer_of(new_task(short, model=rotary, precision="bf16"), Learner, precision="bf16")
    actor, sent = trainer.rollouts.workers, {}
    update = actor.update_weights
    actor.update_weights = lambda *given: sent.update(given[2]) or update(*given)
    trainer.rollouts._send("policy", 0)
    network = for_decoding(actor.network("sketch"))
    for tensors in (sent, dict([*network.named_parameters(), *network.named_buffers()])):
        halved = {name for name, tensor in tensors.items() if tensor.dtype == torch.bfloat16}
        assert halved == {name for name in tensors if name.endswith("_proj.weight")} != set()
    assert network.model.rotary_emb.inv_freq.dtype == torch.float32
    assert not torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("backbone", ["tiny", "tiny-causal", "padded"])
@torch.no_grad()
def test_large_logits_keep_their_differences(new_model, short, backbone):
    """GPT-2's lie near -100, where bf16 has a number for every half."""
    model = new_model("tiny" if backbone == "tiny" else "tiny-causal")
    network = model.story_model
    if backbone == "padded":
        network.set_attn_implementation("sdpa")
    head = network.get_output_embeddings()
    head.bias = torch.nn.Parameter(torch.full((head.out_features,), -100.0))
    outputs = [model.format.story_output(story) for story in short]
    exact = score(network, outputs).logits
    precision.compute_in(network, torch.bfloat16)
    assert 0 < (score(network, outputs).logits - exact).abs().max() < 0.05


def test_the_cache_does_not_round_attention_scores():
    torch.manual_seed(0)
    queries, keys, values = (8 * torch.randn(3, 16, 16)).bfloat16()
    slots, places = torch.zeros(16, dtype=torch.long), torch.arange(16)
    cache = KVCache.empty(1, 1, 16, keys)
    cache.write(slots, places, keys, values)
    exact = torch.nn.functional.scaled_dot_product_attention(
        queries.float(), keys.float(), values.float(), is_causal=True
    )
    torch.testing.assert_close(cache.attend(cache.index(slots, places), queries), exact.bfloat16())


@pytest.mark.parametrize("backbone", ["tiny", "rotary"])
@torch.no_grad()
def test_the_static_decoder_in_bf16_agrees_with_the_scorer(new_model, rotary, short, backbone):
    model = new_model(rotary if backbone == "rotary" else backbone)
    RolloutWorker(model, configure(), CPU, "bf16").network("sketch")
    plan = Sketch.blank(["before"])
    inputs = [sketch_input(model.format, draft(s, plan, 1)) for s in short]
    outputs = static.decode(model.sketch_model, model.actions, inputs)
    actions = score(model.sketch_model, outputs).sampled_actions(model.actions, 1.0)
    assert (actions.log_probs - actions.old_log_probs).abs().mean() < 0.05


def test_gradients_are_summed_in_fp32(short):
    settings = {"model": "tiny-causal", "precision": "bf16", "gradient_accumulation": 4}
    task = new_task(short, **settings, dropout=False, generated_share=0)
    name = "sketch_model.transformer.h.0.mlp.c_fc.weight"
    passes = []
    task.model.get_parameter(name).register_hook(lambda part: passes.append(part.clone()))
    _, gradients = step_with_gradients(trainer_of(task, DeepSpeedLearner))
    assert len(passes) == 4 and gradients[name].equal(sum(passes))
    assert not gradients[name].equal(gradients[name].bfloat16().float())


def test_auto_takes_a_cpus_bf16_only_for_a_wide_model(tiny, monkeypatch):
    wide = torch.nn.Embedding(1, 576)
    for has, expected in [(False, torch.float32), (True, torch.bfloat16)]:
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda has=has: {"amx_bf16": has})
        assert precision.find_dtype("auto", CPU, wide) == expected
        assert precision.find_dtype("auto", CPU, tiny) == torch.float32


def test_the_critics_reader_takes_a_cpus_bf16(rotary, short, fast_cpu):
    rounded, exact = (
        torch.cat([each.in_story.log_probs for each in Reader(rotary, CPU, fast).read(short)[0]])
        for fast in (True, False)
    )
    assert 0 < (rounded - exact).abs().mean() < 0.05


def test_a_run_keeps_its_precision_and_exports_its_fp32_weights(
    quick, tmp_path, request, monkeypatch
):
    settings = quick | {"model": "tiny-causal", "objective": "supervised", "valid_size": 1}
    old = Run(api.train(out=tmp_path / "old", **settings | {"steps": 1}))
    request.getfixturevalue("fast_cpu")
    actors = []
    monkeypatch.setattr(
        assembly,
        "RolloutWorker",
        lambda *a: actors.append(RolloutWorker(*a)) or actors[-1],
    )
    api.train(out=old.folder, resume=True, steps=2)
    new = Run(api.train(out=tmp_path / "new", **settings | {"steps": 1}))
    assert [run.checkpoints.last().precision for run in (old, new)] == ["fp32", "bf16"]
    assert [precision.is_mixed(each.model.story_model) for each in actors] == [False, True]

    masters = load_file(new.checkpoints.last().folder / "weights.safetensors")
    exported = load_file(new.model / "story" / "model.safetensors")
    for name, weights in exported.items():
        assert weights.equal(masters[f"model.sketch_model.{name}"])
    assert not any(weights.equal(weights.bfloat16().float()) for weights in exported.values())


def test_a_format_1_checkpoint_in_deepspeeds_own_bf16_still_loads(short, tmp_path, monkeypatch):
    settings = {"model": "tiny", "precision": "bf16", "generated_share": 0}
    start = Checkpoint(tmp_path, 1, 1, "bf16")
    with monkeypatch.context() as patch:  # The engine that wrote such checkpoints.
        patch.setattr(DeepSpeedLearner, "_load_format_1", lambda *_: None)
        old = trainer_of(new_task(short, **settings), DeepSpeedLearner, start=start)
    old.step(1, last=2)
    old.learner.engine.save_checkpoint(tmp_path, tag="deepspeed")
    new = trainer_of(new_task(short, **settings), DeepSpeedLearner, start=start)
    assert new.step(2, last=2)["loss/total"] == old.step(2, last=2)["loss/total"]
    torch.testing.assert_close(*(each.learner.snapshot() for each in (old, new)), atol=0, rtol=0)
