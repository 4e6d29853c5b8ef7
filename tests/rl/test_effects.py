"""A run does what its arguments ask for, or refuses them."""

import pytest
import yaml

import analepsis as api
from planners.models.manifest import Manifest

SMALL = ["model=tiny", "ray=false"]


@pytest.fixture
def dry(analepsis, tmp_path):
    return lambda *arguments, command="train": analepsis(
        command, "--dry-run", "--out", tmp_path / "dry", *arguments
    )


@pytest.fixture(scope="module")
def adapted(tmp_path_factory, quick):
    own = {"model": "tiny-causal", "lora.rank": 2, "lora.alpha": 3, "objective": "supervised"}
    return api.train(out=tmp_path_factory.mktemp("adapted"), **quick | own | {"steps": 1})


@pytest.mark.parametrize(
    ("arguments", "objective"),
    [
        ([], "supervised"),
        (["samples=3"], "grpo"),
        (["extra_rewards=[order]"], "grpo"),
        (["reward=sentence"], "grpo"),
        (["warmup=2"], "grpo"),
        (["--recipe", "smoke", "samples=3"], "policy_gradient"),
        (["--recipe", "smoke", "kl=0.1"], "grpo"),
        (["objective=weighted"], "weighted"),
    ],
)
def test_an_rl_setting_means_grpo(dry, arguments, objective):
    assert yaml.safe_load(dry(*SMALL, *arguments).out)["objective"] == objective


def test_a_sweep_means_grpo(dry, trained_run):
    result = dry(f"init={trained_run}", "ray=true", "--only", "beta", command="tune")
    assert yaml.safe_load(result.out)["settings"]["objective"] == "grpo"


@pytest.mark.parametrize(
    "arguments",
    [
        "lora.alpha=4",
        "samples=3 lambda=0.3",
        "objective=supervised kl=0.1",
        "objective=weighted samples=3",
        "objective=weighted solver=emd ot_step=0.1",
        "rewards=[length] critic=gpt2",
        "steps=2 epochs=3",
        "input=opening prompt_share=0.5",
        "share_network=false",
        "planner.topics=3",
        "pretraining.steps=3",
        "actors=2",
        "plan=none reveal=0.5",
        "plan=none mask_unit=argument",
    ],
)
def test_the_last_of_these_keys_can_have_no_effect(dry, arguments):
    *_, last = arguments.split()
    assert dry(*SMALL, *arguments.split()).refused(last.partition("=")[0], "no effect")


@pytest.mark.parametrize(
    "argument", ["model=tiny", "lora.alpha=8", "lora.targets=[c_attn]", "lora.dropout=0.1"]
)
def test_init_brings_its_networks_and_its_adapter(dry, adapted, argument):
    assert dry(f"init={adapted}", "ray=false", argument).refused(argument.partition("=")[0], "init")


def test_a_misspelt_target_is_refused_beside_a_right_one(dry):
    assert dry(*SMALL, "lora.rank=2", "lora.targets=[q_proj, v_prog]").refused("v_prog", "v_proj")


def test_a_recipes_values_are_exempt_and_only_those_used_are_recorded(adapted, tmp_path):
    recipe = tmp_path / "mine.yaml"
    recipe.write_text("model: tiny\nlora: {alpha: 99}\nobjective: supervised\nkl: 0.5\n")
    run = api.train(
        out=tmp_path / "run", recipe=recipe, init=adapted, ray=False, steps=1, valid_size=1
    )
    recorded = Manifest.read(run / "model").config
    assert recorded["lora"]["alpha"] == 3 and not recorded.keys() & {"model", "kl", "planner"}


def test_graphplans_init_keeps_its_planner(graph_run, tmp_path):
    run = api.graphplan(out=tmp_path, init=graph_run, ray=False, steps=1, valid_size=1, seed=5)
    for file in (graph_run / "model/planner").iterdir():
        assert (run / "model/planner" / file.name).read_bytes() == file.read_bytes()


def test_a_corpus_of_prompts_is_learned_from_its_prompts(stories, quick, tmp_path):
    start = api.train(out=tmp_path / "any", input="any", **quick | {"steps": 1})
    rows = [{"prompt": f"Tell of {s.title}.", "story": s.text} for s in stories[:20]]
    run = api.train(rows, tmp_path / "run", init=start, **quick | {"steps": 1})
    assert api.load(run).write("Tell of a dog.", length=2).prompt == "Tell of a dog."


def test_a_planner_alone_takes_no_settings_of_a_network(dry):
    assert dry("writer.steps=0", "lora.rank=4", command="graphplan").refused("lora.rank")


def test_a_sweep_needs_validation_stories(dry, stories, tmp_path):
    (data := tmp_path / "data").mkdir()
    for name, story in zip(("train", "test"), stories, strict=False):
        (data / f"{name}.jsonl").write_text(story.model_dump_json())
    assert dry("model=tiny", "--data", data, command="tune").refused("validation stories")
