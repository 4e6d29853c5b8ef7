"""What a corpus teaches about its words and phrases, so that planning needs no parser."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple, Self

from pydantic import BaseModel

from basics.errors import UserError, excerpt
from stories.story import Event, Sketch, Story, squeeze
from stories.words import main_verb, stem, words

NOT = "(not)"
NEGATIONS = {"not", "never", "n't"}
AUXILIARIES = {"do", "does", "did", "has", "have", "had", "been", "was", "were", "could", "would"}
NAME_SHARE = 0.25
"""A word that is a whole subject this often is a name or a pronoun."""

_PHRASE = re.compile(r"(\(not\))?(.*?)(?:\(([^()]*)\))?", re.DOTALL)


class Parts(NamedTuple):
    """`(not)decid(buy)` taken apart."""

    negated: bool
    verb: str
    tail: str

    @classmethod
    def of(cls, phrase: str) -> Self:
        match = _PHRASE.fullmatch(phrase)
        assert match
        return cls(bool(match[1]), match[2], match[3] or "")

    def __str__(self) -> str:
        return NOT * self.negated + self.verb + (f"({self.tail})" if self.tail else "")


def title_of(story: Story) -> str:
    """GraphPlan's input: the title, or else the prompt, or else the opening sentence."""
    return story.title or story.prompt or story.sentences[0]


class Lexicon(BaseModel):
    phrases: list[str]
    """Commonest first. A phrase's number is its place here."""
    counts: list[int]
    terms: list[str]
    """The stems that topics and titles are made of: no names, and no function words."""
    irregular: dict[str, str]
    """Verb forms that stemming does not bring to their phrase's stem, such as "left"."""
    verb_forms: dict[str, str]
    tail_forms: dict[str, str]
    """Each stem's commonest surface form, as a verb and in brackets."""

    @classmethod
    def learn(cls, stories: Sequence[Story]) -> Self:
        from spacy.lang.en.stop_words import STOP_WORDS

        phrases = Counter(phrase for story in stories for phrase in story.phrases or ())
        verbs = _verb_stems(stories)
        irregular = {form: root for form, root in verbs if stem(form) != root}
        seen = Counter(w for story in stories for w in words(f"{title_of(story)} {story.text}"))
        subjects = Counter(e.arg0.lower() for story in stories for e in story.events or ())
        terms: Counter[str] = Counter()
        function_words: Counter[str] = Counter()
        for word, count in seen.items():
            if word.isalpha():
                is_content = word not in STOP_WORDS and subjects[word] < NAME_SHARE * count
                counter = terms if is_content else function_words
                counter[irregular.get(word) or stem(word)] += count
        # Terms are looked up by stem, so one "hi" would let in every "his".
        terms = Counter({t: count for t, count in terms.items() if function_words[t] < 4 * count})
        tails = {Parts.of(phrase).tail for phrase in phrases}
        # Rarest first, so that the commonest form is the one that stays.
        by_count = [word for word, _ in reversed(seen.most_common())]
        return cls(
            phrases=[phrase for phrase, _ in phrases.most_common()],
            counts=[count for _, count in phrases.most_common()],
            terms=[term for term, count in terms.most_common() if count > 1 or len(terms) < 1000],
            irregular=irregular,
            verb_forms={root: form for form, root in reversed(verbs)},
            tail_forms={stem(word): word for word in by_count if stem(word) in tails},
        )

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {phrase: number for number, phrase in enumerate(self.phrases)}

    @cached_property
    def _shown(self) -> dict[str, str]:
        return {self.show(phrase): phrase for phrase in reversed(self.phrases)}

    @cached_property
    def _term_numbers(self) -> dict[str, int]:
        return {term: number for number, term in enumerate(self.terms)}

    def root(self, word: str) -> str:
        return self.irregular.get(word) or stem(word)

    def terms_of(self, text: str) -> list[int]:
        numbers = (self._term_numbers.get(self.root(word)) for word in words(text))
        return [number for number in numbers if number is not None]

    def show(self, phrase: str) -> str:
        """A phrase in whole words, `decided(buy)` for `decid(buy)`, unless those name another."""
        shown = self._in_words(phrase)
        return phrase if shown in self.numbers else shown

    def spell(self, phrase: str) -> str:
        """A phrase for the writer to read: `decided buy`."""
        return squeeze(re.sub("[()]", " ", self._in_words(phrase)))

    def _in_words(self, phrase: str) -> str:
        negated, verb, tail = Parts.of(phrase)
        return str(Parts(negated, self.verb_forms.get(verb, verb), self.tail_forms.get(tail, tail)))

    def verbs_used(self, plan: Sequence[str | None], sentences: Sequence[str]) -> list[bool]:
        """For each planned verb but "be" and "have", whether its sentence uses it."""
        verbs = (Parts.of(phrase or "").verb for phrase in plan)
        return [
            verb in map(self.root, words(sentence))
            for verb, sentence in zip(verbs, sentences, strict=False)
            if verb not in ("", "be", "have")
        ]

    def find(self, text: str) -> str:
        """The known phrase that a user means by `decid(buy)`, `decided(buy)` or `decide to buy`."""
        if text in self.numbers:
            return text
        if text in self._shown:
            return self._shown[text]
        said = [word for word in words(text[:200]) if word != "to"]
        negated, plain = bool(NEGATIONS & set(said)), [w for w in said if w not in NEGATIONS]
        # "was happy" is a phrase as it stands, and "did not open" one without its auxiliary.
        while True:
            tail = " ".join(map(self.root, plain[1:]))
            phrase = str(Parts(negated, self.root(plain[0]) if plain else "", tail))
            if phrase in self.numbers:
                return phrase
            if len(plain) < 2 or plain[0] not in AUXILIARIES:
                break
            del plain[0]
        raise UserError(f"The corpus has no phrase {excerpt(text)}. {self.nearest(phrase)}")

    def nearest(self, phrase: str, among: Sequence[str] | None = None) -> str:
        """A sentence for an error message, which lists the most similar known phrases."""
        near = get_close_matches(phrase, self.phrases if among is None else among, n=5, cutoff=0)
        return f"The nearest known phrases are {', '.join(map(self.show, near))}." if near else ""

    def phrase_of(self, event: Event) -> str | None:
        """The known phrase of an event, as exact as there is one."""
        return next((p for p in map(str, self._readings(event)) if p in self.numbers), None)

    def phrases_of(self, story: Story) -> list[str | None]:
        """One phrase a sentence, as in a plan; a story's own chain may have more or fewer."""
        return list(map(self.phrase_of, story.events or ()))

    def sketch(self, phrases: Sequence[str | None]) -> Sketch:
        """A plan as the writer reads it. A place without a phrase has no verb, and is masked."""
        events = [Event(verb=self.spell(phrase) if phrase else "") for phrase in phrases]
        return Sketch(events=[*events], order=["vague"] * (len(events) - 1))

    def for_writer(self, story: Story, phrases: Sequence[str | None] = ()) -> Story:
        """A real story with a title, and with these phrases or else its own as its events."""
        sketch = self.sketch(phrases or self.phrases_of(story))
        return story.model_copy(update={"title": title_of(story), "prompt": None, **dict(sketch)})

    def _readings(self, event: Event) -> Iterator[Parts]:
        said = words(event.verb)
        verb = _verb_word(said)
        if verb is None:
            return
        negated, root = bool(NEGATIONS & set(said)), self.root(verb)
        tails = said[len(said) - said[::-1].index(verb) :]
        argument = words(event.arg1)
        if argument[:1] == ["to"]:
            tails += argument[1:2]
        elif argument and not {"a", "an", "the"} & set(argument[:2]):
            tails += argument[:3] if root in ("be", "feel", "becom", "get") else argument[:1]
        for tail in [*map(self.root, tails), ""]:
            yield Parts(negated, root, tail)


def _verb_word(said: list[str]) -> str | None:
    """The main verb among a verb's words, even if that is only "was" or "had"."""
    plain = [word for word in said if word not in NEGATIONS]
    return main_verb(" ".join(said)) or next(reversed(plain), None)


def _verb_stems(stories: Sequence[Story]) -> list[tuple[str, str]]:
    """Each form of a verb with the stem of its phrases, commonest first.

    Records do not say which phrase came from which event, but "left" keeps company with "leav".
    """
    forms: Counter[str] = Counter()
    stems: Counter[str] = Counter()
    company: dict[str, Counter[str]] = defaultdict(Counter)
    for story in stories:
        heads = sorted({Parts.of(phrase).verb for phrase in story.phrases or ()})
        stems.update(heads)
        for form in sorted({_verb_word(words(e.verb)) or "" for e in story.events or ()} - {""}):
            forms[form] += 1
            company[form].update([stem(form)] if stem(form) in heads else heads)
    pairs = []
    for form, count in forms.most_common():
        # Of equally steady companions, the one with the same first letter, then the rarest.
        ranked = [(n, root[:1] == form[0], -stems[root], root) for root, n in company[form].items()]
        if ranked and (best := max(ranked))[0] * 2 > count:
            pairs.append((form, best[-1]))
    return pairs
