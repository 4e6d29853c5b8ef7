import json

import pytest

from stories.annotation import Annotator
from stories.annotation.flashbacks import make_flashbacks
from stories.corpus import Corpus
from stories.story import Story

IN_ORDER = ["Ana walked home from work.", "She lost her key.", "She had to wait outside."]


def made(sentences):
    return make_flashbacks(Annotator()([Story(id="7", sentences=sentences)]))


def test_a_cause_moves_behind_its_effect_and_into_the_past_perfect():
    [story] = made([*IN_ORDER, "Her brother opened the door."])
    assert story.sentences[1] == "She had to wait outside."
    assert story.sentences[2].lower().endswith("she had lost her key.")
    assert (story.flashbacks, story.id) == ([3], "7+flashback")
    assert story.events[2].verb == "had lost" and story.order[2] != "after"


def test_a_name_still_comes_before_its_pronoun():
    [story] = made(["Ben entered a race.", "Then Ben broke his leg.", "He was very sad."])
    assert story.sentences[1] == "Ben was very sad."
    assert story.sentences[2].lower().endswith("he had broken his leg.")


@pytest.mark.parametrize(
    "rest",
    [
        ["She wanted a nap.", "She was tired."],  # A wish is no event.
        ["She met a dog.", "The dog was happy."],  # "the" would come before "a".
        ["She lost her key.", "She walked to the park."],  # Nothing asks why.
    ],
)
def test_a_story_that_would_be_awkward_is_left_alone(rest):
    assert made([IN_ORDER[0], *rest]) == []


@pytest.mark.parametrize("cause", ["Tom broke his vase.", "Tom kicked a ball at a lady."])
def test_a_name_is_not_swapped_with_someone_elses_pronoun(cause):
    assert made(["Tom played ball inside.", cause, "She was upset."]) == []


def test_made_flashbacks_never_reach_the_held_out_splits(analepsis, tmp_path):
    rows = [[f"Ana walked {miles} miles.", *IN_ORDER[1:]] for miles in range(2, 32)]
    (tmp_path / "raw.jsonl").write_text("".join(json.dumps({"sentences": r}) + "\n" for r in rows))
    options = "--split", "2:1:1", "--flashbacks", "--out", tmp_path / "data"
    assert analepsis("prepare", tmp_path / "raw.jsonl", *options).status == 0
    assert json.loads((tmp_path / "data/report.json").read_text())["read"] == len(rows)
    corpus = Corpus(tmp_path / "data")
    assert 2 * sum(bool(story.flashbacks) for story in corpus.train) == len(corpus.train)
    assert corpus.test and not any(story.flashbacks for story in corpus.valid + corpus.test)
