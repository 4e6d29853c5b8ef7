"""Pushing models to a stand-in Hub, and loading them from it."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from huggingface_hub import ModelCard, constants
from markdown_it import MarkdownIt

import analepsis as api
from planners.models.manifest import Manifest
from serve.settings import ServerSettings, find_served_models
from tests.hub import Repository

MODELS = Path(__file__).parents[1] / "release" / "stored" / "models"
URI, TEXT = "hf://ann/tales", "Ann lost the key."


def edited(folder, source=MODELS / "bpot", **changes):
    shutil.copytree(source, folder)
    Manifest.read(folder).model_copy(update=changes).write(folder)
    return folder


@pytest.mark.parametrize("kind", ["bpot", "graphplan"])
def test_a_pushed_model_loads_by_its_name_and_writes_the_same_story(analepsis, hub, kind):
    result = analepsis("push", MODELS / kind, "ann/tales")
    assert (result.status, result.out) == (0, f"{URI}\n") and hub["ann/tales"].private
    options = {"seed": 3, "story_temperature": 2}
    assert api.load(URI).write(TEXT, **options) == api.load(MODELS / kind).write(TEXT, **options)
    printed = [analepsis("generate", m, TEXT, "--seed", 3).out for m in (URI, MODELS / kind)]
    assert printed[0] == printed[1] != ""


def test_the_card_gives_the_data_the_figures_the_limits_and_code_that_runs(
    analepsis, hub, trained_run, capsys
):
    analepsis("push", trained_run, URI)
    card = ModelCard(hub["ann/tales"].files["README.md"].decode())
    assert card.content == analepsis("push", trained_run, URI, "--dry-run").out
    assert (card.data.library_name, card.data.language) == ("analepsis", "en")
    stories = len((trained_run / "data" / "train.jsonl").read_text().splitlines())
    perplexity = Manifest.read(trained_run / "model").metrics["valid/ppl"]
    for fact in (f"{stories} training", "model-written", f"| {perplexity:,.1f} |", "## Limits"):
        assert fact in card.text
    exec(re.search(r"```python\n(.*?)```", card.text, re.S)[1])
    assert capsys.readouterr().out.startswith("Terry was asleep. ")


def test_no_path_is_published_and_a_name_stays_text(analepsis, hub, tmp_path):
    name = "<img src=x> `a` | [b](c) *d*.csv"
    config = {"data": f"/home/secret/{name}", "model": "facebook/bart-base"}
    config |= {"graph": "s3://secret/graph", "writer": {"model": "/secret/gpt2"}}
    analepsis("push", edited(tmp_path / "model", config=config), URI)
    files = hub["ann/tales"].files
    assert not any(b"secret" in content for content in files.values()) and "merit.json" not in files
    card = ModelCard(files["README.md"].decode())
    page = MarkdownIt().render(card.text)
    assert "<code>&lt;img src=x&gt; `a` | [b](c) *d*.csv</code>" in page and "<img" not in page
    assert card.data.base_model == "facebook/bart-base"


def test_a_second_push_replaces_the_model_and_each_version_keeps_its_name(analepsis, hub, tmp_path):
    first = re.search(r"hf://\S+", analepsis("push", MODELS / "bpot", URI).err)[0]
    [served] = find_served_models(ServerSettings(models=[URI]))
    repository = hub["ann/tales"]
    repository.commit(repository.files | {"LICENSE": b"Mine."})
    (tmp_path / "card.md").write_text("My own card.")
    analepsis("push", MODELS / "no-plan", URI, "--card", tmp_path / "card.md")
    assert not any(name.startswith("sketch/") for name in repository.files)
    assert (repository.files["LICENSE"], repository.files["README.md"]) == (
        b"Mine.",
        b"My own card.",
    )
    assert [api.load(uri).manifest.plan for uri in (first, URI)] == ["sketch", "none"]
    assert (served.name, served.uri) == ("tales", first)


def test_a_downloaded_model_loads_without_the_hub(analepsis, hub, monkeypatch):
    analepsis("push", MODELS / "bpot", URI)
    story = api.load(URI).write(TEXT, seed=0)
    hub.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert api.load(URI).write(TEXT, seed=0) == story
    assert analepsis("generate", "hf://ann/other", TEXT).refused("hf://ann/other", "offline")


def test_a_private_model_needs_a_token(analepsis, hub, monkeypatch):
    analepsis("push", MODELS / "bpot", URI)
    assert analepsis("push", MODELS / "bpot", URI, "--public").refused("is private")
    for options in (["--public"], []):
        assert "is public" in analepsis("push", MODELS / "bpot", "ann/open", *options).err
    monkeypatch.delenv("HF_TOKEN")
    assert analepsis("generate", "hf://ann/open", TEXT).status == 0
    assert analepsis("generate", URI, TEXT).refused(URI, "hf auth login")
    assert analepsis("push", MODELS / "bpot", "ann/new").refused("hf://ann/new", "hf auth login")


def test_what_cannot_be_pushed_or_loaded_is_refused_and_changes_nothing(analepsis, hub, tmp_path):
    hub["ann/public"], hub["ann/other"] = Repository(), Repository()
    hub["ann/other"].commit({"config.json": b"{}"})
    bpot, adapter = MODELS / "bpot", edited(tmp_path / "adapter", base_model="/models/base")
    refusals = {
        ("push", bpot, "ann/public", "--private"): "is public",
        ("push", bpot, "ann/other"): "holds something else",
        ("push", bpot, "tales"): "owner/name",
        ("push", bpot, "ann/tales@v1"): "owner/name",
        ("push", bpot, "ann/a--b"): "ann/a--b",
        ("push", bpot, URI, "--card", tmp_path): "--card",
        ("push", adapter, URI): "export --merged",
        ("push", MODELS / "pretrained", URI): "only pretrained",
        ("generate", "hf://ann/other", TEXT): "no manifest.json",
        ("generate", "hf://ann/other@v9", TEXT): "no such branch",
        ("generate", "hf://ann/nothing", TEXT): "no such repository",
        ("generate", "hf://datasets/ann/tales", TEXT): "owner/name",
    }
    for command, words in refusals.items():
        assert (result := analepsis(*command)).refused(words), result
    assert {name: len(repository.commits) for name, repository in hub.items()} == {
        "ann/public": 1,
        "ann/other": 2,
    }


@pytest.mark.slow
def test_a_pushed_model_is_served_by_its_name(analepsis, hub, serving):
    analepsis("push", MODELS / "bpot", URI)
    printed = analepsis("generate", MODELS / "bpot", TEXT, "--seed", 3, "--json").out
    with serving(URI) as server:
        reply = server.call("v1/bpot/story", {"text": TEXT, "seed": 3, "model": "tales"})
    assert reply.json == json.loads(printed)


def test_init_and_graph_take_hub_names_and_a_run_keeps_their_commits(
    analepsis, hub, quick, tmp_path
):
    for kind in ("bpot", "graphplan"):
        analepsis("push", MODELS / kind, f"ann/{kind}")
    names = {"init": "hf://ann/bpot", "graph": "hf://ann/graphplan"}
    pinned = {key: f"{uri}@{hub[uri[5:]].head}" for key, uri in names.items()}
    run = api.train(out=tmp_path / "run", **quick | {"model": None, "steps": 2}, **names)
    analepsis("push", edited(tmp_path / "newer", length=3), "ann/bpot")
    api.train(out=run, resume=True, steps=3, **names)
    assert yaml.safe_load((run / "config.yaml").read_text()).items() >= pinned.items()
    assert Manifest.read(run / "model").config["init"] == pinned["init"]
