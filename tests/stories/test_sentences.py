import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stories.sentences import ends_sentence, split

STORIES = [
    ["Mia ran.", "Did she fall?", "No!"],
    ["Mr. Lee met Dr. J. K. Shaw at St. Mary's.", "They talked."],
    ["He lived on Elm St.", "It was quiet."],
    ["She woke at 6 a.m. and ran.", "She slept at 9 p.m.", "The day was over."],
    ["He joined the U.S. Army.", "He left the U.S.", "Then he came back."],
    ["Tom got an A.", "He was proud.", "So was I.", "Ann was not."],
    ["It cost $3.50 at No. 7.", "She said no.", "Nobody paid."],
    ['"Stop!" she cried.', '"Why?" Tom asked.', '"Because."', "He stopped."],
    ['She yelled "Run!"', "They ran.", "(It was late.)", "Nobody saw."],
    ['"Mind the gap!" Ada urged.', "He jumped."],
    ["He was . . . not sure.", "Nobody was."],
    ["He waited... and waited.", "Nothing came."],
    ["She typed <mask> ; then </s> too.", "<after> was next."],
]


@pytest.mark.parametrize("sentences", STORIES, ids=lambda story: story[0])
def test_splits_at_the_ends_of_sentences_only(sentences):
    assert split(" ".join(sentences)) == sentences


@pytest.mark.parametrize("sentences", STORIES, ids=lambda story: story[0])
def test_lower_cased_text_splits_the_same(sentences):
    lower = [sentence.lower() for sentence in sentences]
    assert split(" ".join(lower)) == lower


@pytest.mark.parametrize(
    "sentences",
    [
        ['"Ann . . . are you up?" whispered the boy.', "She was."],
        ['"I... I forgot," he said.', "He waited . . .", "Nothing came."],
        ['Al cried, "Go!"', "She insisted on staying."],
        ["She left on Tues. with her cat.", "It rained."],
        ["He read ch. four of the govt. report.", "It was dull."],
        ["They met on Jan. 5 at noon.", "It snowed."],
        ['"Mine!" Omar laughed.', "He ran off."],
        ['"Again?" Aunt Bea sang out.', '"Help!"', "Nobody came."],
        ['Al cried, "Go!"', "Bo stayed."],
        ["He locked the door.", "he forgot the key.", "It was late."],
        ["She saved for a year.", "iPhones were dear."],
    ],
    ids=lambda story: story[0],
)
def test_capitals_settle_ellipses_and_dialogue(sentences):
    assert split(" ".join(sentences)) == sentences


def test_a_blank_line_ends_a_sentence_and_a_wrapped_line_does_not():
    assert split("Part one\n \nMia ran\nhome.") == ["Part one", "Mia ran home."]


def test_marks_are_never_a_sentence_of_their_own():
    assert split("***\n\nMia ran.\n\n* * *\n\nShe fell.") == ["*** Mia ran. * * *", "She fell."]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"aB.!?\"') \n…", "Mr.", " said ", "St.", " I "])).map("".join))
def test_no_word_is_lost_and_no_sentence_is_empty(text):
    sentences = split(text)
    assert all(sentences)
    assert " ".join(sentences).split() == text.split()


@pytest.mark.parametrize("piece", [".", ". ", "a.", "A. ", '"', "\n", " ", "*\n\n", "Mr. "])
def test_repetitive_text_takes_linear_time(piece):
    start = time.process_time()
    split("Go " + piece * 50_000)
    assert time.process_time() - start < 2


@pytest.mark.parametrize("text", ["She ran.", "Why? ", 'He said "no."', "(So did I.)", "Wait…"])
def test_a_stop_ends_a_sentence(text):
    assert ends_sentence(text)


@pytest.mark.parametrize(
    "text", ["", '"', "She ran", "She met Mr.", "by J. K.", "at 5 p.m.", "So,"]
)
def test_an_abbreviation_or_an_initial_does_not(text):
    assert not ends_sentence(text)
