import json
import shutil

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

import analepsis as api
from planners.models.backbones import load_backbone, save_backbone
from planners.models.inference import for_decoding
from planners.models.lora import has_adapter
from planners.models.manifest import Manifest
from planners.writer import Writer
from rl.api import train
from rl.runs.folder import Run
from rl.runs.launch import launch
from rl.runs.options import LaunchOptions

LORA = {"lora.rank": 2, "learning_rate": 0.02}
SHORT = {"length": 2, "seed": 1}


@pytest.fixture(scope="module")
def few(tmp_path_factory, stories):
    path = tmp_path_factory.mktemp("few") / "stories.jsonl"
    path.write_text("".join(s.beginning(2).model_dump_json() + "\n" for s in stories[:30]))
    return path


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    save_backbone(*load_backbone("tiny-causal"), folder)
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory, quick, few, base):
    out = tmp_path_factory.mktemp("lora") / "run"
    return Run(api.train(few, out, model=base, input="any", warmup=2, **quick | LORA))


def test_only_the_adapter_is_checkpointed_and_stored(run, base):
    trained = load_file(run.checkpoints.last().folder / "weights.safetensors")
    assert trained and all("lora_" in name for name in trained)
    assert [file.name for file in run.model.rglob("*.safetensors")] == ["adapter_model.safetensors"]
    manifest = Manifest.read(run.model)
    assert (manifest.format, manifest.base_model, manifest.is_causal) == (4, str(base), True)


@torch.no_grad()
def test_peft_opens_the_adapter_and_an_export_holds_it_merged(analepsis, run, base, tmp_path):
    tokens, plain = torch.arange(5, 25)[None], transformers.AutoModelForCausalLM.from_pretrained
    ours = api.load(run.model).model.story_model
    expected = ours(tokens).logits
    assert not torch.allclose(plain(base)(tokens).logits, expected, atol=1e-2)
    assert not has_adapter(for_decoding(ours))

    assert analepsis("export", run, "--out", tmp_path / "merged", "--merged").status == 0
    opened = peft.AutoPeftModelForCausalLM.from_pretrained(run.model / "story")
    for network in (opened, for_decoding(ours), plain(tmp_path / "merged" / "story")):
        torch.testing.assert_close(network(tokens).logits, expected, atol=1e-5, rtol=1e-4)
    assert Manifest.read(tmp_path / "merged").base_model is None
    written = [
        api.load(each).write("Ann ran.", **SHORT) for each in (run.model, tmp_path / "merged")
    ]
    assert written[0] == written[1]
    assert analepsis("export", run, "--out", tmp_path / "merged").refused("already exists")


def test_one_model_takes_an_opening_or_a_title(run):
    model = api.load(run.model)
    assert model.write("Ann ran.", **SHORT).sentences[0] == "Ann ran."
    for text, kind in [("The race", None), ("Ann ran.", "prompt")]:
        story = model.write(text, input_kind=kind, **SHORT)
        assert story.prompt == text != story.sentences[0] and len(story.sentences) == 2
    assert model.write("Ann ran", input_kind="opening", **SHORT).sentences[0] == "Ann ran"


def test_training_goes_on_from_an_adapter_at_its_rank_or_merged(run, quick, few, tmp_path):
    settings = quick | {"init": run.model, "steps": 1, "objective": "supervised"}
    for name, own in {"same": {}, "merged": {"lora.rank": 0}}.items():
        model = api.load(api.train(few, tmp_path / name, **settings | own)).model
        assert has_adapter(model.story_model) == (name == "same")
    with pytest.raises(api.UserError, match="has rank 2"):
        api.train(few, tmp_path / "other", **settings | {"lora.rank": 3})


@pytest.mark.parametrize(
    ("model", "rank", "objective"),
    [
        ("tiny-causal", 0, "weighted"),
        ("tiny-causal", 2, "policy_gradient"),
        pytest.param("tiny", 2, "policy_gradient", marks=pytest.mark.slow),
    ],
)
def test_a_resumed_run_ends_as_an_unbroken_one(few, tmp_path, model, rank, objective):
    settings = {"data": few, "model": model, "lora.rank": rank, "objective": objective, "steps": 2}
    settings |= {"ray": False, "warmup": 0, "batch_size": 2, "valid_size": 1}
    whole = launch(LaunchOptions("bpot", settings, out=tmp_path / "whole", recipe="smoke"))
    launch(LaunchOptions("bpot", settings, out=tmp_path / "broken", recipe="smoke", until=1))
    broken = launch(LaunchOptions("bpot", out=tmp_path / "broken", resume=True))
    ends = [
        load_file(Run(r).checkpoints.last().folder / "weights.safetensors") for r in (whole, broken)
    ]
    torch.testing.assert_close(*ends, atol=0, rtol=0)

    stored = Writer.load(Run(whole).model, Manifest.read(Run(whole).model))
    for name, weights in ends[0].items():
        assert stored.get_parameter(name.removeprefix("model.")).equal(weights)
    assert len(api.load(whole).write("Ann ran.", **SHORT).sentences) == 2


def test_graphplans_writer_takes_an_adapter_that_learns_its_new_tokens(quick, few, tmp_path):
    run = Run(api.graphplan(few, tmp_path / "run", **quick | LORA | {"planner.epochs": 1}))
    config = json.loads((run.model / "writer" / "adapter_config.json").read_text())
    assert config["r"] == 2 and len(config["trainable_token_indices"]) == 6
    assert len(api.load(run.model).write("A cake", **SHORT).sentences) == 2


@pytest.mark.slow
def test_an_adapter_names_the_commit_of_a_hub_model(quick, few, tmp_path):
    settings = quick | LORA | {"model": "openai-community/gpt2", "steps": 1, "valid_size": 1}
    run = Run(api.train(few, tmp_path / "run", objective="supervised", **settings))
    manifest = Manifest.read(run.model)
    assert manifest.base_model == "openai-community/gpt2" and len(manifest.revision) == 40
    assert len(api.load(run.model).write("Ann ran.", **SHORT).sentences) == 2


def test_an_adapter_outlives_the_run_whose_model_it_adapts(run, quick, few, tmp_path):
    settings = quick | {"steps": 1, "objective": "supervised"}
    whole = api.train(few, tmp_path / "whole", **settings | {"init": run.model, "lora.rank": 0})
    adapted = api.train(few, tmp_path / "adapted", **settings | {"init": whole, "lora.rank": 2})
    expected = api.load(adapted).write("Ann ran.", **SHORT)
    shutil.rmtree(whole)
    assert api.load(adapted).write("Ann ran.", **SHORT) == expected


@pytest.mark.parametrize("rank", [None, 0])
def test_a_run_goes_on_from_an_adapter_that_has_new_tokens(quick, tmp_path, rank):
    settings = quick | {"steps": 1, "objective": "supervised"}
    first = train(out=tmp_path / "first", lora={"rank": 2}, **settings)
    second = train(out=tmp_path / "second", init=first, lora={"rank": rank}, **settings)
    assert (second / "model/story/adapter_config.json").exists() == (rank is None)
