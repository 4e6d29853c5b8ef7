"""Data, runs and models at s3:// URIs, against a real S3 server."""

import json
from contextlib import nullcontext, suppress
from itertools import count
from unittest.mock import Mock

import pytest
import yaml

import analepsis as api
from basics.errors import Failure, UserError
from cluster import lease, mirror
from cluster.connection import output_location
from cluster.storage import Prefix, local
from serve.settings import ServerSettings, find_served_models

QUICK = ["--recipe", "smoke", "ray=false", "steps=2", "batch_size=2", "valid_size=2"]


@pytest.mark.slow
def test_from_raw_data_to_stories_without_a_local_path(analepsis, bucket, stories, tmp_path):
    raw = tmp_path / "stories.jsonl"
    raw.write_text("".join(story.model_dump_json() + "\n" for story in stories[:40]))
    Prefix(f"{bucket}/raw/stories.jsonl").upload("", raw)
    data, run = f"{bucket}/data", f"{bucket}/runs/one"
    assert analepsis("prepare", f"{bucket}/raw/stories.jsonl", "--out", data).status == 0
    trained = analepsis("train", "--data", data, "--out", run, *QUICK, "keep_checkpoints=1")
    assert trained.out == f"{run}/model\n" and f"Data: {data} (hash " in trained.err
    assert analepsis("train", "--out", run, *QUICK).refused(run, "already exists")

    assert api.train(out=run, resume=True, steps=3) == run
    files = local(run)
    assert yaml.safe_load((files / "config.yaml").read_text())["data"] == data
    assert json.loads((files / "model/manifest.json").read_text())["config"]["data"] == data
    assert len((files / "metrics.jsonl").read_text().splitlines()) == 3
    assert "checkpoints/step-000003/checkpoint.json" in Prefix(run).list()

    story = api.load(f"{run}/model").write("Ann ran.", seed=1)
    assert story.text in analepsis("generate", run, "Ann ran.", "--seed", "1", "--json").out
    [hosted] = find_served_models(ServerSettings(models=[f"{run}/model"]))
    assert (hosted.name, hosted.uri) == ("one", f"{run}/model")
    assert analepsis("train", "--out", tmp_path / "next", f"init={run}/model", *QUICK).status == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            ["train", "--out", "s3://no-such-bucket/run"],
            ["s3://no-such-bucket/run", "NoSuchBucket"],
        ),
        (["train", "--out", "{}/run", "--data", "{}/nothing"], ["/nothing does not exist"]),
        (["train", "--out", "{}/run", "--resume"], ["no run to resume in s3://"]),
        (["train", "--out", "gs://bucket/run"], ["s3://bucket/name"]),
        (["report", ".", "--out", "{}/page.html"], ["--out takes a local path"]),
    ],
    ids=lambda value: value[-1],
)
def test_a_wrong_uri_is_refused_and_nothing_is_written(analepsis, bucket, arguments, words):
    result = analepsis(*(argument.format(bucket) for argument in arguments))
    assert result.refused(*words), result
    assert not Prefix(bucket).list()


def test_a_copy_follows_its_original_and_stays_in_its_folder(bucket, tmp_path):
    file, folder = tmp_path / "file", Prefix(f"{bucket}/a")
    for text in ("first", "second"):
        file.write_text(text)
        for name in ("x", "../escaped", "checkpoints/step-1/big"):
            folder.upload(name, file)
        Prefix(f"{bucket}/ab").upload("other", file)
        copy = local(f"{bucket}/a/")
        assert [(f.name, f.read_text()) for f in copy.rglob("*")] == [("x", text)]


def test_what_vouches_for_files_is_uploaded_after_them_and_deleted_first(bucket, monkeypatch):
    calls = []
    for verb in ("upload", "delete"):
        monkeypatch.setattr(
            Prefix, verb, lambda _, name, *file, verb=verb: calls.append((verb, name))
        )
    copy = mirror.Mirror(Prefix(f"{bucket}/run"))
    copy.lease = Mock()
    copy.pull()
    old, new = (copy.folder / "checkpoints" / name for name in "12")
    old.mkdir(parents=True)
    for file in (old / "weights", old / "checkpoint.json", copy.folder / "metrics.jsonl"):
        file.touch()
    copy.push(at_rest=False)
    old.rename(new)
    copy.push(at_rest=False)
    assert [(verb, name.removeprefix("checkpoints/")) for verb, name in calls[2:]] == [
        *[("upload", name) for name in ("1/checkpoint.json", "2/weights", "2/checkpoint.json")],
        *[("delete", name) for name in ("1/checkpoint.json", "1/weights")],
    ]


@pytest.fixture
def cut_off(monkeypatch):
    """Write files to a URI, while the uploads fail from a given name on."""

    def write(uri, files, failing=None):
        def upload(self, name, file, real=Prefix.upload):
            if name == failing:
                raise UserError("Cannot write.")
            real(self, name, file)

        ending = pytest.raises(Failure, match="still in") if failing else nullcontext()
        with monkeypatch.context() as patch, ending, mirror.mirrored(uri, resume=True) as folder:
            patch.setattr(Prefix, "upload", upload)
            for name, text in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text)

    return write


@pytest.mark.parametrize("earlier", [{}, {"first": "0"}])
@pytest.mark.parametrize("failing", ["first", "second.json"])
def test_files_that_could_not_be_uploaded_are_kept_for_the_next_try(
    bucket, cut_off, earlier, failing
):
    uri, files = f"{bucket}/run", {"first": "11", "second.json": "2"}
    cut_off(uri, earlier)
    cut_off(uri, files, failing)
    cut_off(uri, {})
    assert {file.name: file.read_text() for file in local(uri).iterdir()} == files


@pytest.fixture
def new_machine(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.1)
    monkeypatch.setattr(lease, "SILENT_SECONDS", 3)

    def move():
        cache = tmp_path_factory.mktemp("cache")
        monkeypatch.setattr(mirror, "cache_folder", lambda: cache)

    return move


def texts(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


@pytest.mark.parametrize("calls", range(12))
def test_a_model_is_whole_wherever_its_replacement_was_cut_off(
    bucket, cut_off, new_machine, monkeypatch, calls
):
    uri, names = f"{bucket}/run", ["sketch", "story", "manifest.json"]
    cut_off(uri, {"run.json": "{}"} | {f"model/{name}": "old" for name in names})
    made = count()

    def failing(real):
        def call(self, name, *rest):
            if name != lease.FILE and next(made) >= calls:
                raise UserError("Cannot write.")
            real(self, name, *rest)

        return call

    with monkeypatch.context() as patch, suppress(Failure):
        for verb in ("upload", "copy", "delete"):
            patch.setattr(Prefix, verb, failing(getattr(Prefix, verb)))
        cut_off(uri, {f"model/{name}": "newer" for name in names})
    whole = dict.fromkeys(names, "old" if calls < 5 else "newer")
    assert texts(local(f"{uri}/model")) == texts(local(uri) / "model") == whole
    new_machine()
    with mirror.mirrored(uri, resume=True) as folder:
        assert texts(folder / "model") == whole
    assert set(Prefix(uri).list()) == {"run.json", *(f"model/{name}" for name in names)}
    assert texts(local(f"{uri}/model")) == whole


def test_files_that_another_machine_has_overtaken_are_set_aside(bucket, cut_off, tmp_path, capsys):
    uri = f"{bucket}/run"
    cut_off(uri, {"first": "1"}, failing="first")
    (tmp_path / "other").touch()
    Prefix(uri).upload("other", tmp_path / "other")
    with mirror.mirrored(uri, resume=True) as folder:
        assert texts(folder) == {"other": ""}
    [kept] = mirror.cache_folder().glob("writing/*-unsent-*/first")
    assert kept.read_text() == "1" and "have been moved" in capsys.readouterr().err
    assert kept.parents[1].stat().st_mode & 0o077 == 0


def test_two_machines_cannot_prepare_into_one_place(analepsis, bucket, new_machine, tmp_path):
    (tmp_path / "b.txt").write_text("Bo sat. He slept.")
    with mirror.mirrored(f"{bucket}/data") as folder:
        (folder / "train.jsonl").write_text("first")
        new_machine()
        second = analepsis("prepare", tmp_path / "b.txt", "--out", f"{bucket}/data")
    assert second.refused("Another process is writing")
    assert texts(local(f"{bucket}/data")) == {"train.jsonl": "first"}


def test_a_dead_writer_is_replaced_and_one_that_was_replaced_writes_no_more(bucket, new_machine):
    remote = Prefix(f"{bucket}/run")
    remote.swap(lease.FILE, None, "dead 1")
    with pytest.raises(Failure, match=r"taken over.*still in"):  # noqa: PT012, SIM117
        with mirror.mirrored(remote.uri) as folder:
            (folder / "late").touch()
            while not remote.swap(lease.FILE, remote.read(lease.FILE)[1], "another 1"):
                pass
    assert not remote.list()


def test_a_job_writes_under_the_clusters_storage(monkeypatch, tmp_path):
    monkeypatch.setenv("ANALEPSIS_STORAGE", "s3://bucket/team/")
    assert output_location("runs/a", is_default=True) == "s3://bucket/team/runs/a"
    assert output_location("runs/a").is_absolute()
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert (output_location("runs/a"), output_location(tmp_path)) == (
        "s3://bucket/team/runs/a",
        tmp_path,
    )
