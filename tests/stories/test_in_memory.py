import numpy as np
import pandas as pd
import pytest

import analepsis as api
from stories.corpus import Corpus
from stories.in_memory import save_corpus
from stories.readers import given_parts, read
from stories.story import Story

STORIES = [
    Story(title="Keys", sentences=["Zoë lost her keys.", "She looked all day."]),
    Story(sentences=["It rained.", "Tom stayed in."]),
]
COLUMNS = {"title": [story.title for story in STORIES], "text": [story.text for story in STORIES]}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("stories.in_memory.cache_folder", lambda: tmp_path / "cache")


def stories_in(*paths):
    return [found.story for found in read(paths)]


@pytest.mark.parametrize(
    "data",
    [
        STORIES,
        [{"title": "Keys", "story": np.array(STORIES[0].sentences)}, STORIES[1].text],
        COLUMNS,
        pd.DataFrame(COLUMNS).assign(added=pd.Timestamp(0)).convert_dtypes(),
        pd.DataFrame(COLUMNS).set_index("title"),
    ],
    ids=["stories", "mixed", "columns", "frame", "indexed frame"],
)
def test_what_a_program_holds_is_read_like_a_file(data):
    assert stories_in(save_corpus(data)) == STORIES
    assert save_corpus(data) == save_corpus(data) != save_corpus(STORIES[:1])


@pytest.mark.parametrize(("data", "words"), [([], "no stories"), (7, "must be a path")])
def test_anything_else_is_refused_and_not_taken_for_the_sample(tmp_path, data, words):
    with pytest.raises(api.UserError, match=words):
        api.train(data, tmp_path / "run")


def test_training_takes_a_list_and_resumes_with_it(quick, stories, tmp_path):
    run = api.train(stories[:3], tmp_path / "run", **quick | {"steps": 1})
    corpus = Corpus(run / "data")
    assert {s.id for s in corpus.train + corpus.valid + corpus.test} == {s.id for s in stories[:3]}
    assert api.train(stories[:3], run, resume=True) == run
    with pytest.raises(api.UserError, match="is not the data"):
        api.train(stories[:4], run, resume=True)


@pytest.mark.slow
def test_all_that_the_datasets_library_holds_and_saves(tmp_path):
    from datasets import Dataset, DatasetDict

    whole = Dataset.from_dict(COLUMNS)
    for data in (whole, whole.with_format("numpy"), whole.to_iterable_dataset()):
        assert stories_in(save_corpus(data)) == STORIES

    split = DatasetDict(train=whole.select([0]), validation=whole.select([1]))
    split.save_to_disk(tmp_path / "split")
    renamed = DatasetDict({f"{name}_sft": rows for name, rows in split.items()})
    for folder in (save_corpus(split), save_corpus(renamed), tmp_path / "split"):
        parts = {part: stories_in(*paths) for part, paths in given_parts([folder]).items()}
        assert parts == {"train": STORIES[:1], "valid": STORIES[1:]}

    whole.save_to_disk(tmp_path / "whole", num_shards=2)
    Dataset.load_from_disk(tmp_path / "whole").map(lambda _: {"seen": True})
    assert list(tmp_path.glob("whole/cache-*")) and stories_in(tmp_path / "whole") == STORIES

    Dataset.from_list([story.model_dump() for story in STORIES]).to_csv(tmp_path / "a.csv")
    assert stories_in(tmp_path / "a.csv") == STORIES
