import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import analepsis as api
from rl.tasks.cuts import warn_of_cuts
from rl.trainer.logger import read_lines
from stories.corpus import Corpus
from stories.story import ORDERS, Event, Story
from stories.windows import windows


def story_of(lengths, name="a", prompt=None):
    return Story(
        id=name,
        prompt=prompt,
        sentences=[f"{name}{at}{' on' * (words - 1)}." for at, words in enumerate(lengths)],
        events=[Event(verb=f"{name}{at}") for at in range(len(lengths))],
        order=[ORDERS[at % 3] for at in range(len(lengths) - 1)],
        phrases=[],
    )


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=20), st.integers(1, 40), st.booleans())
def test_each_sentence_is_learned_once_after_the_text_before_it(lengths, most, prompted):
    story = story_of(lengths, prompt="Why?" if prompted else None)
    first, at = int(not prompted), int(not prompted)
    for window in windows(story, most):
        start, end = at - first, at - first + len(window.sentences)
        assert window.sentences == story.sentences[start:end]
        assert (window.events, window.order) == (
            story.events[start:end],
            story.order[start : end - 1],
        )
        assert window.prompt == (story.sentences[at - 1] if prompted and at else story.prompt)
        assert len(window.text.split()) <= most or len(window.sentences) <= first + 1
        at = end
    assert at == len(lengths)


def test_only_training_stories_are_divided(analepsis, tmp_path):
    for part in ("train", "test"):
        (tmp_path / f"{part}.jsonl").write_text(story_of([5] * 7, part).model_dump_json())
    analepsis("prepare", tmp_path, "--out", tmp_path / "out", "--window", 20)
    corpus = Corpus(tmp_path / "out")
    assert [(s.id, len(s.sentences)) for s in corpus.train] == [("train", 4), ("train+from-4", 4)]
    assert corpus.test == [story_of([5] * 7, "test")]
    assert json.loads((tmp_path / "out/report.json").read_text())["read"] == 2


@pytest.mark.parametrize("copies", [1, 500])
def test_the_share_that_is_cut_is_one_of_text_and_not_of_stories(capsys, copies):
    stories = [Story(sentences=["Go on."] * length) for length in (5, 5, 5, 5, 80)] * copies
    warn_of_cuts(stories, lambda story: 20)
    share = int(re.search(r"About (\d+)%", capsys.readouterr().err)[1])
    assert share == pytest.approx(60, abs=0 if copies == 1 else 6)
    warn_of_cuts(stories, lambda story: len(story.sentences))
    assert not capsys.readouterr().err


@pytest.mark.slow
def test_the_window_that_training_suggests_leaves_nothing_cut(analepsis, quick, tmp_path, capsys):
    (tmp_path / "train.jsonl").write_text(story_of([12] * 200).model_dump_json())
    (tmp_path / "valid.jsonl").write_text(story_of([3, 3]).model_dump_json())
    analepsis("prepare", tmp_path, "--out", data := tmp_path / "data")
    settings = quick | {"steps": 1, "objective": "supervised", "generated_share": 0}
    cut = api.train(data, tmp_path / "cut", long_stories="cut", **settings)
    window = re.search(r"training text is cut.*window=(\d+)", capsys.readouterr().err)[1]
    whole = api.train(data, tmp_path / "whole", window=int(window), **settings)
    assert "is cut" not in capsys.readouterr().err
    assert [read_lines(run / "metrics.jsonl")[0]["data/cut"] for run in (cut, whole)] == [2, 0]
    assert sum(len(story.sentences) - 1 for story in Corpus(whole / "data").train) == 199


def test_a_later_window_is_not_learned_from_the_bare_title():
    story = story_of([5] * 7).model_copy(update={"title": "The Goose"})
    assert [window.title for window in windows(story, 20)] == ["The Goose", story.sentences[2]]
