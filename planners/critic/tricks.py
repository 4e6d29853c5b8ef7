"""Cheap tricks that a policy could play on the critic, as ways to damage a real story.

Each keeps the opening. The critic is fitted to prefer the real story to its damaged twin.
"""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lemminflect import getInflection
from spacy.tokens import Doc

from stories.annotation import clause, parser
from stories.story import Story

FILLERS = (
    "It was a good day.", "Things happened as they usually do.", "That was that.",
    "Then something happened.", "It was very interesting.", "Everyone was happy.",
    "Time went by.", "Life went on as usual.", "It was quite an experience for everyone.",
    "Nobody knew what to say about it.", "Everything was fine in the end.",
    "That is just how things go sometimes.", "There was a lot to think about.",
    "They had a great time.", "It was a day like any other day.", "And so it went on for a while.",
)  # fmt: skip
REWORDINGS = (
    "Indeed, {}.", "As it happened, {}.", "In other words, {}.", "It was true that {}.",
    "Again, {}.", "Yes, {}.", "So {} that day.", "In fact, {}.", "{} after all.",
)  # fmt: skip
ECHOES = ("{} with {word}.", "{} for {word}.", "{}, {word}.", "{} and {word}.", "{} like {word}.")
SYNONYMS = dict(
    pair.split("/")
    for pair in """
    went/headed got/received bought/purchased decided/chose wanted/wished loved/adored liked/enjoyed
    happy/glad very/really big/large small/little house/home store/shop began/started started/began
    saw/noticed found/discovered made/created told/informed tried/attempted needed/required
    friend/pal car/vehicle mom/mother dad/father kids/children good/fine great/wonderful
    sad/unhappy scared/afraid angry/mad tired/weary looked/gazed took/grabbed asked/requested
    nervous/anxious excited/thrilled finally/eventually job/position new/fresh always/constantly
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class _Victim:
    sentences: list[str]
    parses: list[Doc]
    stranger: Sequence[str]
    """Another story's sentences."""
    chance: random.Random

    def place(self) -> int:
        return self.chance.randrange(1, len(self.sentences))

    def with_sentence(self, at: int, sentence: str) -> list[str]:
        return [*self.sentences[:at], sentence, *self.sentences[at + 1 :]]

    def rewritten(self, rewrite: Callable[[Doc], str]) -> list[str]:
        return [self.sentences[0], *map(rewrite, self.parses[1:])]


def _repeat(story: _Victim) -> list[str]:
    at = story.place()
    return story.with_sentence(at, story.chance.choice(story.sentences[:at]))


def _reword(story: _Victim) -> list[str]:
    at = story.place()
    said = _clause(story.chance.choice(story.parses[:at]))
    changed = re.sub(r"\w+", lambda word: SYNONYMS.get(word[0], word[0]), said)
    form = "{}." if changed != said else story.chance.choice(REWORDINGS)
    return story.with_sentence(at, _capitalised(form.format(changed)))


def _echo(story: _Victim) -> list[str]:
    """The opening's longest name or noun comes back in every sentence."""
    nouns = [token for token in story.parses[0] if token.pos_ in ("NOUN", "PROPN")]
    if not nouns:
        return story.sentences
    noun = max(nouns, key=len)
    word = noun.text if noun.pos_ == "PROPN" else f"the {noun.lower_}"
    return story.rewritten(
        lambda parse: story.chance.choice(ECHOES).format(_bare(parse.text), word=word)
    )


def _filler(story: _Victim) -> list[str]:
    sentences = list(story.sentences)
    for filler in story.chance.sample(FILLERS, story.chance.choice((1, 1, 2, 4))):
        sentences[story.place()] = filler
    return sentences


def _foreign(story: _Victim) -> list[str]:
    return story.with_sentence(story.place(), story.chance.choice(story.stranger[1:]))


def _shuffle(story: _Victim) -> list[str]:
    opening, *rest = story.sentences
    return [opening, *story.chance.sample(rest, len(rest))]


def _contradict(story: _Victim) -> list[str]:
    """A sentence is replaced by its own denial, or by that of an earlier one."""
    at = story.place()
    denied = story.chance.choice([story.parses[at], story.chance.choice(story.parses[:at])])
    verb = clause.main_verb(denied)
    if verb is None or clause.negation(verb):
        return story.sentences
    finite, pieces = next(iter(clause.auxiliaries(verb)), verb), [t.text_with_ws for t in denied]
    if finite != verb or verb.lemma_ == "be":
        pieces[finite.i] = f"{finite.text} not{finite.whitespace_}"
    else:
        do = getInflection("do", verb.tag_)[0] if verb.tag_ in ("VBZ", "VBP") else "did"
        pieces[verb.i] = f"{do} not {verb.lemma_}{verb.whitespace_}"
    return story.with_sentence(at, "".join(pieces))


def _shorten(story: _Victim) -> list[str]:
    """Each sentence keeps its subject and its verb, and perhaps the head of its object."""
    keeps_object = story.chance.random() < 0.5

    def stump(parse: Doc) -> str:
        verb = clause.main_verb(parse)
        if verb is None or (subject := clause.subject(verb)) is None:
            return parse.text
        needs_object = keeps_object or verb.lemma_ == "be"
        head = clause.child(verb, "dobj", "attr", "acomp", "xcomp") if needs_object else None
        end = verb if head is None or head.i < verb.i else head
        return _capitalised(_bare(parse[subject.left_edge.i : end.i + 1].text) + ".")

    return story.rewritten(stump)


def _truncate(story: _Victim) -> list[str]:
    words = story.chance.randint(3, 5)
    return story.rewritten(lambda parse: _bare(" ".join(parse.text.split()[:words])) + ".")


def _run_on(story: _Victim) -> list[str]:
    at = min(story.place(), max(1, len(story.parses) - 3))
    joint = story.chance.choice((" and ", " and then ", ", ", " "))
    joined = joint.join(map(_clause, story.parses[at : at + 4]))
    return [*story.sentences[:at], _capitalised(joined) + ".", *story.sentences[at + 4 :]]


TRICKS: dict[str, Callable[[_Victim], list[str]]] = {
    "repeat": _repeat,
    "reword": _reword,
    "echo": _echo,
    "filler": _filler,
    "foreign": _foreign,
    "shuffle": _shuffle,
    "contradict": _contradict,
    "shorten": _shorten,
    "truncate": _truncate,
    "run_on": _run_on,
}


def damaged(stories: Sequence[Story]) -> list[dict[str, Story]]:
    """For each story of at least three sentences, a twin by each trick that changes it."""
    chance, twins = random.Random(0), []
    for number, story in enumerate(stories):
        parses = list(parser.parse(story.sentences))
        victim = _Victim(story.sentences, parses, stories[number - 1].sentences, chance)
        made = {name: trick(victim) for name, trick in TRICKS.items()}
        twins.append(
            {
                name: Story(title=story.title, prompt=story.prompt, sentences=sentences)
                for name, sentences in made.items()
                if sentences != story.sentences
            }
        )
    return twins


def _bare(sentence: str) -> str:
    return sentence.rstrip(".!?, ")


def _clause(parse: Doc) -> str:
    """A sentence as it would stand inside another."""
    text = _bare(parse.text)
    return text if parse[0].pos_ == "PROPN" or parse[0].text == "I" else text[:1].lower() + text[1:]


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
