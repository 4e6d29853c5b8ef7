"""Each of the paper's rows, as a recipe."""

import pytest
import torch

import analepsis as api
from planners.models.backbones import load_backbone
from planners.models.manifest import Manifest
from planners.writer import Writer
from rl.config import configure
from rl.recipes import read_recipe
from rl.runs.folder import Run
from rl.trainer.logger import read_lines
from stories.story import Sketch

SMALL = {"model": "tiny", "ray": False, "steps": 2, "batch_size": 2, "valid_size": 1}
EVENTS = "<blank> <after> <blank> <eoe>"
ARGUMENTS = EVENTS.replace("<blank>", "<blank> <verb> <blank> <arg1> <blank>")
JOINT, AUTOREGRESSIVE = {"loss/infilling", "loss/order"}, {"loss/autoregressive"}
# What the sketch model reads, what it was pretrained on, and the reward that weighs its loss.
ROWS = {
    "bpot": (EVENTS, JOINT, "ot"),
    "otrl": (EVENTS, None, "ot"),
    "bp": (EVENTS, JOINT, None),
    "vanilla": (EVENTS, None, None),
    "rl": (EVENTS, None, "story"),
    "naive-rl": (EVENTS, None, "sentence"),
    "bart": (None, None, None),
    "bart-planning": ("<blank> <eoe> <blank> <eoe>", None, None),
    "flashback": (ARGUMENTS, None, None),
    "flashback-pretrained": (ARGUMENTS, AUTOREGRESSIVE, None),
    "flashback-rl": (ARGUMENTS, None, "story"),
    "flashback-pr": (ARGUMENTS, AUTOREGRESSIVE, "story"),
}
PAPER = [f"paper/{corpus}/{row}" for corpus in ("roc", "wp") for row in ROWS]
QUICK = ("paper/roc/bpot", "paper/roc/bart", "paper/roc/flashback-rl")


@pytest.fixture(scope="module")
def few(tmp_path_factory, stories):
    path = tmp_path_factory.mktemp("few") / "stories.jsonl"
    # Of different lengths, as a batch of WritingPrompts is.
    path.write_text(
        "".join(s.beginning(2 + n % 2).model_dump_json() + "\n" for n, s in enumerate(stories[:30]))
    )
    return path


@pytest.mark.parametrize(
    "recipe", [pytest.param(r, marks=[pytest.mark.slow] * (r not in QUICK)) for r in PAPER]
)
def test_a_recipe_trains_generates_and_is_what_its_name_says(recipe, few, tmp_path):
    reads, pretraining, reward = ROWS[recipe.rpartition("/")[2]]
    run = Run(api.train(data=few, out=tmp_path / "run", recipe=recipe, **SMALL))
    story = api.load(run.model).write("A cake goes wrong.", length=2, seed=0)
    assert len(story.sentences) == 2
    assert (story.sentences[0] == "A cake goes wrong.") == ("/roc/" in recipe)

    line, config = read_lines(run.metrics)[0], run.config()
    if reads is None:
        assert story.events is None and not (run.model / "sketch").exists()
        assert line["loss/total"] == pytest.approx(line["loss/story"])
        return
    markup = Writer.load(run.model, Manifest.read(run.model)).format
    source = markup.source("", Sketch.blank(["after"]))[2:-1]
    assert " ".join(markup.vocabulary.tokenizer.convert_ids_to_tokens(source)) == reads
    assert config.eta == (2.5 if reward == "ot" else 0) and (
        reward is None or config.reward == reward
    )
    unweighted = line["loss/story"] + line["loss/sketch"] + config.eta * line["loss/ot"]
    assert (abs(line["loss/total"] - unweighted) > 5e-6) == bool(reward)
    losses = {
        key for first in read_lines(run.pretraining.metrics) for key in first if "loss/" in key
    }
    assert losses - {"loss/total"} == (pretraining or set())
    if pretraining:
        assert Manifest.read(run.model).config["init"] == str(run.pretraining.model)


def weights(folder):
    return load_backbone(str(folder))[0].model.decoder.layers[0].fc1.weight


def test_a_hugging_face_folder_starts_the_sketch_model_and_spares_pretraining(few, tmp_path):
    network, tokenizer = load_backbone("tiny")
    tokenizer.add_tokens(["<ARGS>"])  # As TemporalBART has.
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for part in (network, tokenizer):
        part.save_pretrained(tmp_path / "temporal")
    settings = SMALL | {"init": tmp_path / "temporal", "learning_rate": 1e-9}
    run = Run(api.train(data=few, out=tmp_path / "run", recipe="paper/roc/bpot", **settings))
    assert not run.pretraining.has_begun
    torch.testing.assert_close(weights(run.model / "sketch"), weights(tmp_path / "temporal"))
    assert not torch.allclose(weights(run.model / "story"), weights(tmp_path / "temporal"))


@pytest.mark.parametrize(
    ("row", "arguments", "words"),
    [
        ("bart", ["--plan-only"], "no plan"),
        ("bart", ["--pin", "2=ran"], "takes no events"),
        ("bart-planning", ["--flashback", "2"], "takes no flashbacks"),
    ],
)
def test_a_variant_refuses_what_it_never_learned(analepsis, few, tmp_path, row, arguments, words):
    run = api.train(data=few, out=tmp_path / "run", recipe=f"paper/roc/{row}", **SMALL)
    assert analepsis("generate", run, "Ann ran.", *arguments).refused(words)


def test_a_recipe_can_extend_a_file_beside_it_but_not_itself(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: smoke\nplanner: {beam: 2, graphs: 1}")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\nplanner.beam: 3")
    config = configure(read_recipe(tmp_path / "mine.yaml"))
    assert (config.model, config.planner.beam, config.planner.graphs) == ("tiny", 3, 1)
    (tmp_path / "base.yaml").write_text("extends: mine.yaml")
    with pytest.raises(api.UserError, match="circle"):
        read_recipe(tmp_path / "mine.yaml")
