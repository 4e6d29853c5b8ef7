"""A GPU's results against the CPU's, on random weights of BART-base's shape.

Run these alone: a process has one torch process group, and theirs is NCCL's. They have not yet
met a GPU, so a failure may be the test's.
"""

import copy

import pytest
import torch

import analepsis as api
from benchmarks.backbone import random_bart_base
from planners.decoding import SamplingParams
from planners.draft import Draft
from planners.models.manifest import Manifest
from planners.writer import Writer
from rl.config import configure
from rl.runs.folder import Run
from rl.tasks.initial_model import initial_model
from rl.trainer.deepspeed_learner import DeepSpeedLearner
from rl.trainer.logger import read_lines
from rl.transport import ipot
from stories.prompt import Prompt
from stories.story import Event, Sketch
from tests.drafts import draft, planned, written
from tests.rl.stages import batch_of, loss_of, make_task, rolled_out, trainer_of

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]
CUDA = torch.device("cuda:0")
SAVING_MEMORY = {"gradient_accumulation": 2, "activation_checkpointing": True}


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return random_bart_base(tmp_path_factory.mktemp("backbone"))


@pytest.mark.parametrize(
    "strategy",
    [SamplingParams(), SamplingParams(1.0), SamplingParams(0.8, 50, 0.9), SamplingParams(beams=3)],
    ids=str,
)
def test_fp32_decoding_gives_the_cpus_tokens(new_model, backbone, stories, strategy):
    on_cpu, on_gpu = new_model(backbone), new_model(backbone).to(CUDA)
    for model in (on_cpu, on_gpu):  # Long enough for the cache to grow.
        model.sketch_model.final_logits_bias.mul_(0.7 if strategy.temperature else 0)
    requests = [
        draft(
            story,
            Sketch.blank(story.order[:n]),
            0,
            n,
            strategy,
            vary_verbs=True,
            banned_words=["the"],
        )
        for n, story in enumerate(stories[:4])
    ]
    expected, found = ([o for _, o in planned(model, requests)] for model in (on_cpu, on_gpu))
    assert max(len(output.tokens) for output in found) > 128
    assert [output.tokens for output in found] == [output.tokens for output in expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.log_probs == pytest.approx(theirs.log_probs, abs=1e-4)


def test_a_causal_writer_gives_the_cpus_sentences():
    writer = Writer.from_backbone("tiny", Manifest(kind="graphplan", input="title", length=2))
    plan = Sketch(events=[Event(verb="baked"), Event()], order=["vague"])
    drafts = [Draft(Prompt(text="Cake"), plan, seed=n, writing=SamplingParams(1)) for n in range(3)]
    on_gpu, on_cpu = written(copy.deepcopy(writer).to(CUDA), drafts), written(writer, drafts)
    assert [told for told, _ in on_gpu] == [told for told, _ in on_cpu]


def test_transport_gives_the_cpus_plan():
    cost, mask = torch.rand(64, 40, 40), torch.arange(40) < torch.randint(0, 41, (64, 1))
    found = ipot(cost.to(CUDA), mask.to(CUDA), mask.to(CUDA))
    torch.testing.assert_close(found.cpu(), ipot(cost, mask, mask), atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 0.05)])
@pytest.mark.parametrize("objective", ["weighted", "policy_gradient"])
def test_the_learners_loss_and_gradient_are_the_cpus(
    backbone, stories, objective, precision, tolerance
):
    settings = {"model": backbone, "objective": objective, "precision": precision, "eta": 2.5}
    config = configure(settings, {"batch_size": 4, "samples": 2, "dropout": False, "clip": 0})
    manifest = Manifest(kind="bpot", input="opening", length=5)
    on_cpu, on_gpu = (
        make_task(initial_model(config, manifest), stories, config.as_dict()) for _ in "12"
    )
    batch = batch_of(on_cpu, rolled_out(on_cpu))
    loss, _ = loss_of(on_cpu, batch)
    loss.backward()

    on_gpu.config = configure(on_gpu.config.as_dict(), SAVING_MEMORY)
    trainer, gradients = trainer_of(on_gpu, DeepSpeedLearner, device=CUDA), []
    engine = trainer.learner
    optimizer = getattr(engine.engine.optimizer, "optimizer", engine.engine.optimizer)
    optimizer.register_step_pre_hook(
        lambda *_: gradients.extend(
            p.grad.flatten().float().cpu() for p in optimizer.param_groups[0]["params"]
        )
    )
    metrics = trainer.step(1, last=1)
    expected = torch.cat([p.grad.flatten() for p in on_cpu.model.parameters()]).double()
    error = (torch.cat(gradients)[: len(expected)] - expected).norm() / expected.norm()
    print(f"{objective} {precision}: gradient error {error:.1e}", loss.item(), metrics)
    assert metrics["loss/total"] == pytest.approx(loss.item(), rel=tolerance / 10)
    assert error < tolerance
    assert metrics.get("policy/ratio_error", 0) < tolerance


@pytest.mark.parametrize("zero", [0, 1, 2, 3])
def test_a_bf16_run_learns_resumes_and_writes_on_either_device(backbone, tmp_path, zero):
    settings = {"model": backbone, "ray": False, "zero": zero, "warmup": 8, "valid_size": 2}
    api.train(out=tmp_path / "run", steps=10, gradient_accumulation=2, **settings)
    run = Run(api.train(out=tmp_path / "run", resume=True, steps=12))
    lines = read_lines(run.metrics)
    assert [line["step"] for line in lines] == list(range(1, 13))
    assert run.checkpoints.last().precision == "bf16"
    assert lines[-1]["loss/story"] < lines[0]["loss/story"] - 1
    assert lines[-1]["policy/ratio_error"] < 0.05
    on_cpu, on_gpu = (api.load(run.model, device, "fp32") for device in ("cpu", "cuda"))
    assert on_cpu.plan("Ann ran.", seed=1) == on_gpu.plan("Ann ran.", seed=1)
    assert len(api.load(run.model, "cuda").write("Ann ran.", seed=1).sentences) == 5


@pytest.mark.parametrize("recipe", ["paper/roc/bpot", "paper/wp/flashback-pr", "paper/roc/bart"])
def test_the_variants_train(tmp_path, recipe):
    settings = {"model": "tiny", "ray": False, "steps": 2, "batch_size": 8, "valid_size": 2}
    run = api.train(out=tmp_path / "run", recipe=recipe, **settings)
    assert len(api.load(run).write("Ann ran.").sentences) == 5
