"""The trained order labeller, on a tiny random encoder."""

import json
import shutil

import pytest
import torch
from transformers import AutoModelForSequenceClassification, BertConfig, BertModel, BertTokenizer

from basics.errors import UserError
from stories.annotation import Annotator, order_model
from stories.story import Event, Story

CUES = {"then": "before", "earlier": "after", "meanwhile": "vague"}
STORIES = [
    Story(sentences=[f"{name} ran", f"{cue} {name} sat"], order=[label])
    for name in ("ann", "bob", "cat", "dan")
    for cue, label in CUES.items()
]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "ann", "bob", "ran", "sat", *CUES]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(words), num_hidden_layers=1, **sizes)
    BertModel(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def model(encoder, tmp_path_factory):
    out = tmp_path_factory.mktemp("order") / "model"
    return order_model.train(STORIES, out, encoder, epochs=100, learning_rate=3e-3)


def test_labels_by_what_it_learned(model):
    annotator = Annotator(order=model)
    annotator.check()
    stories = [
        Story(sentences=["eve ran", f"{cue} eve sat"], events=[Event()] * 2, phrases=[])
        for cue in CUES
    ]
    labelled = annotator([*stories, Story(sentences=["eve ran"])])
    assert [story.order for story in labelled] == [["before"], ["after"], ["vague"], []]


def test_any_dissent_is_vague():
    assert order_model.unanimous(["after", "after", "after"]) == "after"
    assert order_model.unanimous(["after", "before", "after"]) == "vague"


def test_writes_three_different_models_and_no_pickle(model):
    assert {path.suffix for path in model.rglob("*.*")} <= {".json", ".safetensors", ".txt"}
    voters = map(AutoModelForSequenceClassification.from_pretrained, model.glob("seed-*"))
    assert len({voter.classifier.weight.sum().item() for voter in voters}) == 3


def test_never_overwrites(model, encoder):
    with pytest.raises(UserError, match="already exists"):
        order_model.train(STORIES, model, encoder)


def test_refuses_stories_without_labels(encoder, tmp_path):
    with pytest.raises(UserError, match="`order` field"):
        order_model.train([Story(sentences=["ann ran", "ann sat"])], tmp_path / "model", encoder)


def test_an_interrupted_run_leaves_nothing(encoder, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(order_model, "write_text", interrupt)
    with pytest.raises(KeyboardInterrupt):
        order_model.train(STORIES, tmp_path / "model", encoder, epochs=1)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"format": 2, "kind": "order"}, "format 2"),
        ({"format": 1, "kind": "bpot"}, "kind 'bpot'"),
        ({"format": 1, "kind": "order"}, "lacks"),
        ([], "Analepsis did not write it"),
    ],
)
def test_refuses_a_wrong_folder(tmp_path, manifest, message):
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match=message):
        Annotator(order=tmp_path).check()


def test_refuses_truncated_weights(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / "seed-1" / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="seed-1"):
        Annotator(order=copy).check()
