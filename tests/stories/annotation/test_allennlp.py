"""Events from AllenNLP. The slow tests make its environment and train an archive in it."""

import json
import subprocess
from itertools import chain, product

import pytest

from basics.errors import UserError
from stories.annotation import Annotator, allennlp, clause, parser
from stories.story import Event, Story

# The `allennlp train` command imports every model there is, and one of them downloads on import.
TRAIN = """
import sys
import allennlp_models.structured_prediction
from allennlp.commands.train import train_model_from_file
train_model_from_file(*sys.argv[1:])
"""


@pytest.mark.parametrize(
    ("sentence", "tags", "event"),
    [
        ("Mia had not seen it", "B-ARG0 O B-ARGM-NEG B-V B-ARG1", "Mia|had not seen|it"),
        ("Mia was very tired", "B-ARG1 B-V B-ARG2 I-ARG2", "Mia|was|very tired"),
        ("Mia went to bed", "B-ARG0 B-V B-ARG4 I-ARG4", "Mia|went|to bed"),
        ("The vase broke", "B-ARG1 I-ARG1 B-V", "|broke|The vase"),
    ],
)
def test_event_of_a_frame(sentence, tags, event):
    [parse] = parser.parse([sentence])
    found = allennlp.event_of_frame(clause.main_verb(parse), tags.split())
    assert f"{found.arg0}|{found.verb}|{found.arg1}" == event


def test_a_half_made_environment_is_not_taken_for_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "analepsis/allennlp/bin").mkdir(parents=True)
    (tmp_path / "analepsis/allennlp/bin/python").touch()
    with pytest.raises(UserError, match="analepsis setup allennlp"):
        allennlp.python()
    with pytest.raises(UserError, match="micromamba, mamba and conda"):
        allennlp.install()


def test_names_a_missing_archive(tmp_path):
    with pytest.raises(UserError, match="no SRL archive"):
        Annotator("allennlp", srl_archive=str(tmp_path / "model.tar.gz")).check()


def ontonotes(subject, verb, noun):
    """One sentence in CoNLL-2012's columns. Its ARG1 leaves out "the", which our rules never do."""
    words = [(subject, "(ARG0*)"), (verb, "(V*)"), ("the", "*"), (noun, "(ARG1*)"), (".", "*")]
    rows = [
        f"story 0 {index} {word} XX * {f'{verb} 01' if word == verb else '- -'} - - * {role} -\n"
        for index, (word, role) in enumerate(words)
    ]
    return "".join(rows) + "\n"


@pytest.fixture(scope="module", params=["srl", "srl_bert"])
def archive(request, tmp_path_factory):
    """An archive of each of AllenNLP's two SRL models. The published one is an `srl_bert`."""
    folder = tmp_path_factory.mktemp("srl")
    choices = ["Mia", "Tom", "She"], ["opened", "found", "painted"], ["door", "box", "gate"]
    (folder / "data").mkdir()
    sentences = [ontonotes(*words) for words in product(*choices)]
    (folder / "data/stories.gold_conll").write_text("".join(sentences))
    reader, model = {"type": "srl"}, {"type": request.param, "ignore_span_metric": True}
    if request.param == "srl":
        embedding = {"type": "embedding", "embedding_dim": 8}
        model["text_field_embedder"] = {"token_embedders": {"tokens": embedding}}
        model["encoder"] = {"type": "lstm", "input_size": 12, "hidden_size": 16}
        model["binary_feature_dim"] = 4
    else:
        # AllenNLP finds a tokenizer's special tokens by encoding "a" and "b".
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "the", "."]
        words += chain(*choices)
        (folder / "vocab.txt").write_text("\n".join(words))
        (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
        reader["bert_model_name"] = str(folder)
        model["bert_model"] = {
            "vocab_size": len(words),
            "hidden_size": 16,
            "intermediate_size": 16,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
        }
    config = {
        "dataset_reader": reader,
        "train_data_path": str(folder / "data"),
        "model": model,
        "data_loader": {"batch_size": 9, "shuffle": True},
        "trainer": {"optimizer": {"type": "adam", "lr": 0.02}, "num_epochs": 20, "cuda_device": -1},
    }
    (folder / "train.json").write_text(json.dumps(config))
    allennlp.install()
    command = [allennlp.python(), "-I", "-c", TRAIN, folder / "train.json", folder / "run"]
    subprocess.run(command, check=True)
    return str(folder / "run/model.tar.gz")


@pytest.mark.slow
def test_annotates_with_a_real_archive(archive):
    annotator = Annotator("allennlp", srl_archive=archive)
    annotator.check()
    sentences = ["Mia opened the door.", "What a day!", "Tom found the box."]
    story, wordless = annotator([Story(sentences=sentences), Story(sentences=[""])])
    assert story.events == [
        Event(arg0="Mia", verb="opened", arg1="door"),
        Event(),
        Event(arg0="Tom", verb="found", arg1="box"),
    ]
    assert wordless.events == [Event()]


@pytest.mark.slow
def test_names_an_unreadable_archive(tmp_path):
    allennlp.install()
    (tmp_path / "model.tar.gz").write_text("not an archive")
    with pytest.raises(UserError, match="not a gzip file"):
        Annotator("allennlp", srl_archive=str(tmp_path / "model.tar.gz")).check()
