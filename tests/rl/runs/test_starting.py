"""Starts that come to nothing, and starts that race for one folder."""

import shutil

import pytest

import analepsis as api
from rl.runs import launch
from rl.runs.folder import Run
from rl.runs.resume import claim, snapshot
from rl.trainer.trainer import Trainer
from stories.annotation import Annotator
from stories.corpus import Corpus, fingerprint
from stories.preparation import Gathered
from tests.rl.runs.test_recovery import assert_same_end


class Killed(BaseException):
    pass


def kill(*_, **__):
    raise Killed


@pytest.fixture
def killed_in(monkeypatch):
    """Train until this method is called, and leave the folder as SIGKILL would."""

    def train(owner, method, out, **settings):
        def freeze(*_, **__):
            shutil.copytree(out, out.with_name("frozen"))
            raise Killed

        with monkeypatch.context() as patch:
            patch.setattr(owner, method, freeze)
            with pytest.raises(Killed):
                api.train(out=out, **settings)
        shutil.rmtree(out, ignore_errors=True)
        return out.with_name("frozen").rename(out)

    return train


def write_corpus(path, stories, **changes):
    path.write_text("".join(s.model_copy(update=changes).model_dump_json() + "\n" for s in stories))
    return path


@pytest.mark.parametrize("resume", [True, False])
def test_a_run_killed_while_it_prepares_its_data_goes_on_either_way(
    quick, trained_run, tmp_path, killed_in, resume
):
    run = killed_in(Gathered, "write", tmp_path / "run", **quick)
    (run / ".data.partial-0a1b2c3d").mkdir()
    api.train(out=run, **{"resume": True} if resume else quick)
    assert_same_end(run, trained_run)
    assert not list(run.glob(".*"))


def test_a_run_killed_before_it_has_settings_is_started_again(quick, tmp_path, killed_in):
    run = killed_in(Run, "initialise", tmp_path / "run", **quick)
    assert [file.name for file in run.iterdir()] == ["train.log"]
    with pytest.raises(api.UserError, match="Leave out --resume"):
        api.train(out=run, resume=True)
    assert Run(api.train(out=run, **quick | {"steps": 1})).is_finished


@pytest.mark.slow
def test_a_corrected_command_keeps_the_annotated_data(
    quick, stories, tmp_path, killed_in, monkeypatch
):
    data = write_corpus(tmp_path / "a.jsonl", stories[:6], phrases=None)
    run = killed_in(Trainer, "step", tmp_path / "run", data=data, **quick)
    monkeypatch.setattr(Annotator, "__call__", kill)
    api.train(data, run, **quick | {"steps": 1, "seed": 5})
    assert (Run(run).config().seed, Run(run).saved_step) == (5, 1)


@pytest.mark.slow
@pytest.mark.parametrize("correction", ["data", "prepared data", "max_words", "own data"])
def test_a_corrected_command_trains_on_the_data_that_it_names(
    quick, stories, trained_run, tmp_path, killed_in, correction
):
    data = write_corpus(tmp_path / "a.jsonl", stories[:20])
    run = killed_in(Trainer, "step", tmp_path / "run", data=data, **quick)
    before = Corpus(run / "data").train
    longest = max(len(story.text.split()) for story in before)
    settings = {
        "data": {"data": write_corpus(tmp_path / "b.jsonl", before[:3])},
        "prepared data": {"data": trained_run / "data"},
        "max_words": {"data": data, "max_words": longest - 1},
        "own data": {"data": run / "data"},
    }[correction]
    api.train(out=run, **quick | settings | {"steps": 1})
    if correction == "prepared data":
        assert not (run / "data").exists()
    else:
        shorter = [story for story in before if len(story.text.split()) < longest]
        expected = {"data": before[:3], "max_words": shorter, "own data": before}[correction]
        # So few stories still give up some to validation and test.
        corpus = Corpus(run / "data")
        found = corpus.train + (corpus.valid + corpus.test) * (correction == "data")
        assert sorted(found, key=str) == sorted(expected, key=str)


@pytest.mark.parametrize("names", [["data/notes.txt", "train.log"], ["run.json"]])
def test_a_users_own_files_are_not_taken_for_a_failed_start(quick, tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('{"format": 1}')
    before = fingerprint([tmp_path])
    with pytest.raises(api.UserError, match="already exists"):
        api.train(out=tmp_path, **quick)
    assert fingerprint([tmp_path]) == before


@pytest.mark.parametrize("resume", [False, True])
def test_a_slow_start_leaves_alone_what_was_written_meanwhile(
    quick, trained_run, tmp_path, monkeypatch, resume
):
    run, read_data, others = tmp_path / "run", launch.read_data, []
    if resume:
        shutil.copytree(trained_run, run)

    def slowly(*arguments, **options):
        gathered = read_data(*arguments, **options)
        shutil.copytree(trained_run, run, dirs_exist_ok=True, copy_function=shutil.copyfile)
        others.append(fingerprint([run]))
        return gathered

    monkeypatch.setattr(launch, "read_data", slowly)
    with pytest.raises(api.UserError, match="Another process has written"):
        api.train(out=run, resume=resume, **quick | {"steps": 6})
    assert others == [fingerprint([run])]


def test_a_run_that_has_yet_to_take_a_step_is_held(quick, tmp_path):
    run = Run(tmp_path)
    with claim(run, snapshot(run), False), pytest.raises(api.UserError, match="is training in"):
        api.train(out=tmp_path, **quick)
