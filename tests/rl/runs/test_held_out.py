"""No figure includes a story that one of the measured models was trained on."""

import json
import shutil

import pytest

import analepsis as api
from planners.models.manifest import find_model
from planners.models.training_stories import TrainingStories
from rl.runs.held_out import Unseen, held_out
from rl.trainer.logger import read_lines
from stories.corpus import Corpus


def write(path, stories, **columns):
    path.write_text("".join(json.dumps({"story": s.text, **columns}) + "\n" for s in stories))
    return path


@pytest.fixture
def mixed(trained_run, tmp_path):
    """Three training stories, saved in another case, and then two test stories."""
    corpus = Corpus(trained_run / "data")
    path = write(tmp_path / "mixed.jsonl", [*corpus.train[:3], *corpus.test[:2]])
    path.write_text(path.read_text().replace(" the ", " THE "))
    return path


def test_evaluate_leaves_out_training_stories_and_counts_them(analepsis, trained_run, mixed):
    result = analepsis("evaluate", trained_run, "--data", mixed, "--json", "--limit", 2)
    figures = json.loads(result.out)
    assert (figures["stories"], figures["left_out"], figures["unchecked"]) == (2, 3, [])
    assert "3 training stories are left out" in result.err
    write(mixed, Corpus(trained_run / "data").train[:3])
    assert analepsis("evaluate", trained_run, "--data", mixed).refused("All 3", "training stories")


def test_compare_leaves_out_those_of_either_model(analepsis, trained_run, mixed, tmp_path):
    old = shutil.copytree(trained_run / "model", tmp_path / "old")
    (old / "training_stories.json").unlink()
    result = analepsis("compare", old, trained_run, "--data", mixed, "--json")
    found = json.loads(result.out)
    assert (found["count"], found["left_out"], found["unchecked"]) == (2, 3, [str(old)])
    assert "cannot be checked" in result.err
    assert json.loads(analepsis("compare", mixed, trained_run, "--json").out)["count"] == 2


def test_the_sample_is_no_fallback_for_a_model_that_learned_it(trained_run):
    kept = held_out(None, "test", None, None, Unseen.by([trained_run]))
    learned = {story.text for story in Corpus(trained_run / "data").train}
    assert kept and not learned & {story.text for story in kept}


def test_a_model_remembers_what_its_start_learned(quick, trained_run, tmp_path):
    corpus = Corpus(trained_run / "data")
    data = write(tmp_path / "new.jsonl", corpus.test[:4])
    run = api.train(data, tmp_path / "run", init=trained_run, **quick)
    learned = TrainingStories.read(run / "model")
    assert corpus.train[0] in learned and Corpus(run / "data").train[0] in learned
    assert learned.is_complete and corpus.test[4] not in learned


@pytest.mark.parametrize("name", ["starter", "starter-sft"])
def test_the_bundled_models_can_be_checked(name, stories):
    learned = TrainingStories.read(find_model(name))
    assert learned.is_complete and len(learned.hashes) > 50_000
    assert not any(story in learned for story in stories)


def test_a_split_column_or_file_name_chooses_the_part(stories, tmp_path):
    def part(data, name):
        return [story.text for story in held_out(data, name, None, None, Unseen.by([]))]

    (folder := tmp_path / "files").mkdir()
    for name, story in zip(("train", "dev", "test"), stories, strict=False):
        own = write(folder / f"tales_{name}.jsonl", [story], split=name)
        with (tmp_path / "all.jsonl").open("a") as file:
            file.write(own.read_text())
    for data in (folder, tmp_path / "all.jsonl"):
        assert (part(data, "valid"), part(data, "test")) == ([stories[1].text], [stories[2].text])


def test_without_validation_stories_no_figure_comes_from_training_ones(quick, stories, tmp_path):
    (data := tmp_path / "data").mkdir()
    write(data / "train.jsonl", stories[:4]), write(data / "test.jsonl", stories[4:5])
    run = api.train(data, tmp_path / "run", **quick)
    assert not any(
        key.startswith("valid/") for ln in read_lines(run / "metrics.jsonl") for key in ln
    )
    assert api.load(run).manifest.metrics == {"step": 4}


def test_graphplan_is_not_scored_on_the_opening_that_it_is_given(graph_run):
    from planners.evaluation import EvaluationOptions
    from rl.runs.evaluation import outcomes_of
    from stories.story import untitled

    story = untitled(Corpus(graph_run / "data").test[0])
    [outcome] = outcomes_of(graph_run, [story], EvaluationOptions())
    assert outcome.written.reference == " ".join(story.sentences[1:])
