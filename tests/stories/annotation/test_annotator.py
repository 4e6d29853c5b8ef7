"""The default annotator, with spaCy's real model."""

import pickle
import subprocess
import sys

import pytest

from basics.errors import UserError
from stories.annotation import Annotator
from stories.story import Event, Story

LOST_KEYS = ["Mia could not open her door.", "She had left her keys at work."]


def annotate(*sentences):
    [story] = Annotator()([Story(sentences=list(sentences))])
    return story


def test_annotates_a_story():
    story = annotate(*LOST_KEYS)
    assert story.events == [
        Event(arg0="Mia", verb="could not open", arg1="her door"),
        Event(arg0="She", verb="had left", arg1="her keys"),
    ]
    assert story.order == ["after"]
    assert story.phrases == ["(not)open", "leav"]


@pytest.mark.parametrize(
    ("sentence", "event"),
    [
        ("The dog chased the red ball.", "The dog|chased|the red ball"),
        ("Tom gave his sister a book.", "Tom|gave|a book"),
        ("He gave up the search.", "He|gave up|the search"),
        ("She hadn't seen the sign.", "She|had not seen|the sign"),
        ("She hadn’t seen Tom’s note.", "She|had not seen|Tom's note"),
        ("He'd never been to Paris.", "He|had never been|to Paris"),
        ("They had been planning a party.", "They|had been planning|a party"),
        ("She not only baked a cake but sold it.", "She|baked|a cake"),
        ("The window was broken by a boy.", "The window|was broken|by a boy"),
        ("Her bike had been stolen.", "Her bike|had been stolen|"),
        ("She was given a prize.", "She|was given|a prize"),
        ("The vase broke.", "The vase|broke|"),
        ("Anna broke the vase.", "Anna|broke|the vase"),
        ("The train arrived at noon.", "The train|arrived|at noon"),
        ("There was a loud crash.", "There|was|a loud crash"),
        ("Dan wasn't happy.", "Dan|was not|happy"),
        ("She became a nurse.", "She|became|a nurse"),
        ("They went to the beach.", "They|went|to the beach"),
        ("We listened to the radio.", "We|listened|to the radio"),
        ("She told him to leave.", "She|told|to leave"),
        ("It seemed that nobody cared.", "It|seemed|that nobody cared"),
        ("Tom and Ann washed and dried the cups.", "Tom and Ann|washed|the cups"),
        ("When the rain stopped, we packed the car.", "we|packed|the car"),
        ('"The bridge is closed," he said.', "he|said|The bridge is closed"),
        ("Close the door!", "|close|the door"),
        ("What a day!", "||"),
        ("", "||"),
        ("...", "||"),
    ],
)
def test_event(sentence, event):
    [found] = annotate(sentence).events
    assert f"{found.arg0}|{found.verb}|{found.arg1}" == event


@pytest.mark.parametrize(
    ("first", "second", "label"),
    [
        ("Sam opened the box.", "He took out a lamp.", "before"),
        ("Sam was hungry.", "He had skipped lunch.", "after"),
        ("sam was hungry.", "he had n't eaten all day.", "after"),
        ("Sam limped to the door.", "Two days earlier, he fell off a ladder.", "after"),
        ("Sam knew the kitchen well.", "He used to work there.", "after"),
        ("Sam is tired today.", "Last night he watched three films.", "after"),
        ("Sam loves to fish.", "Last week he caught a pike.", "before"),
        ("Sam ran all spring.", "By the end of June he had lost ten pounds.", "before"),
        ("Sam had skipped lunch.", "He had also missed dinner.", "before"),
        ("Sam reached the car.", "He saw that he had left the lights on.", "before"),
        ("Sam missed the bus.", "He had to walk.", "before"),
        ("Sam missed the bus.", "He would have liked a seat.", "before"),
        ("Sam signed up for a test.", "The night before the test he studied.", "before"),
        ("Sam left the house.", "No sooner had he gone than the rain began.", "before"),
        ("Sam left the house.", "But no sooner had the door shut than the dog howled.", "before"),
        ("Sam found a seat.", "Hardly had he sat down when the bell rang.", "before"),
        ("Sam found a seat.", "Scarcely had the train moved before he slept.", "before"),
        ("Sam found a seat.", "He had barely sat down when the bell rang.", "before"),
        ("Sam found a seat.", "He had no sooner sat down than the bell rang.", "before"),
        ("Sam opened the box.", "Never had he seen such a lamp.", "before"),
        ("Sam opened the box.", "Never before had he seen such a lamp.", "before"),
        ("Sam opened the box.", "Seldom had a gift pleased him more.", "before"),
        ("Sam opened the box.", "Little had he expected a snake.", "before"),
        ("Sam missed the bus.", "Had he run, he would have caught it.", "before"),
        ("Sam missed the bus.", "Had it come early?", "before"),
        ("Sam was tired.", "He had hardly slept.", "after"),
        ("Sam was tired.", "Not only had he missed lunch, but he had walked home.", "after"),
        ("Sam was a baker.", "He loved his work.", "vague"),
        ("Sam cooked the rice.", "Meanwhile, Ann set the table.", "vague"),
        ("Sam looked outside.", "The neighbours were painting their fence.", "vague"),
    ],
)
def test_order(first, second, label):
    assert annotate(first, second).order == [label]


@pytest.mark.parametrize(
    ("sentence", "phrases"),
    [
        ("He did not take the job.", ["(not)take"]),
        ("Her son took over the farm.", ["take(over)"]),
        ("She was excited.", ["be(excit)"]),
        ("She decided to buy new glasses.", ["decid(buy)"]),
        ("He slipped and dropped the tray.", ["slip", "drop"]),
        ("When she woke, she fed the cat that she had found.", ["feed"]),
        ("What a day!", []),
    ],
)
def test_phrases(sentence, phrases):
    assert annotate(sentence).phrases == phrases


def test_keeps_what_a_story_has_and_leaves_its_input_alone():
    given = Story(id="7", sentences=LOST_KEYS, order=["vague"], phrases=[])
    [story] = Annotator()([given])
    assert (story.id, story.order, story.phrases) == ("7", ["vague"], [])
    assert story.events == annotate(*LOST_KEYS).events
    assert given.events is None


def test_a_story_does_not_depend_on_its_batch():
    stories = [
        Story(sentences=LOST_KEYS),
        Story(sentences=["Done."], events=[Event()], order=[], phrases=[]),
        Story(sentences=["He ran and " * 2000 + "fell.", "", "It rained."]),
        Story(sentences=["The vase broke."]),
    ]
    annotator = pickle.loads(pickle.dumps(Annotator()))
    assert annotator(stories) == [annotator([story])[0] for story in stories]
    assert annotator([]) == []


def test_annotated_stories_load_nothing():
    script = """
import sys
from stories.annotation import Annotator
from stories.story import Event, Story
story = Story(sentences=["Hi."], events=[Event()], order=[], phrases=[])
assert Annotator("allennlp", "no-such-folder")([story]) == [story]
assert not {"spacy", "torch", "nltk"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_refuses_settings_that_make_no_sense():
    with pytest.raises(UserError, match="use spacy or allennlp"):
        Annotator("stanza")
    with pytest.raises(UserError, match="--events allennlp"):
        Annotator(srl_archive="model.tar.gz")


def test_a_name_that_the_parser_mistakes_is_still_the_subject():
    sentences = ["Tim was a salesman.", "Will was hungry.", "Tim, close the door."]
    [story] = Annotator()([Story(sentences=sentences)])
    assert [event.arg0 for event in story.events] == ["Tim", "Will", "Tim"]
