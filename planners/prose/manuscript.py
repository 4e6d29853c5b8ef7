"""One story while it is written: its passages so far, what to ask for next, and what to keep."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import fmean

from basics.errors import UserError, excerpt
from basics.seeds import derive
from planners.formats.briefs import Brief, Cue, Turn, for_passage, tokens_for
from planners.prose.chat_models import Ask, ChatModel, Reply
from planners.prose.tidying import is_finished, story_text
from stories.metrics.prose import grams, is_told_as_past, repeats, share_of
from stories.outline import FEWEST_WORDS, TOLD, is_flashback
from stories.sentences import split
from stories.story import FinishReason, Story, identity, letters

PIECE_WORDS = 110
"""A longer passage is written in pieces, since a small model loses its way."""
LONGEST = 1.5
"""A piece is cut at the end of a sentence before it is this many times as long as was asked."""
THINKING_TOKENS = 4000
"""What a model gets besides, once it has used up its tokens before its story began."""
REMEMBERED_WORDS = 450
"""The writer reads no more of its story than this, so time grows in line with the length."""

OnPiece = Callable[[str, int], None]
"""Called with the story up to a new piece, and the number of that piece's event."""


@dataclass(frozen=True)
class Attempt:
    """One try at a piece."""

    text: str
    faults: float
    """What counts against it besides its delivery. Below `MINOR`, it is not tried again."""
    delivered: float = 0.0

    MINOR = 0.3

    @property
    def merit(self) -> float:
        return self.delivered - self.faults


class Manuscript:
    def __init__(
        self, brief: Brief, how: Ask, tries: int, kept: Mapping[int, str], on_piece: OnPiece | None
    ) -> None:
        """`how` has the settings of every ask. `kept` are finished passages, by their place."""
        self.brief, self.how, self.tries, self.kept = brief, how, tries, kept
        self.on_piece = on_piece
        self.pieces: list[list[str]] = [
            [kept[at]] if at in kept else [] for at in range(len(brief.outline))
        ]
        self.delivered = [0.0] * len(brief.outline)
        self._turns: list[Turn] = []
        self._attempts: list[Attempt] = []
        self._asked = self._tried = self._failures = self._thinking = 0
        self._last_reply = ""
        self._begin(0)

    def asks(self, chat: ChatModel) -> list[Ask]:
        assert self.cue
        ask = replace(self.how, max_tokens=tokens_for(LONGEST * self.cue.words))
        if _words(*(text for _, text in self._turns)) > REMEMBERED_WORDS:
            # Half is dropped at once, so that the next prompts start alike and are read once.
            del self._turns[: len(self._turns) // 2]
        while True:
            ask = replace(ask, messages=for_passage(self.brief, self._turns, self.cue))
            if not self._turns or chat.fits(ask):
                break
            del self._turns[0]
        ask = replace(ask, max_tokens=ask.max_tokens + self._thinking)
        count = min(chat.at_once, self.tries - self._tried)
        self._asked, self._tried = self._asked + count, self._tried + count
        return [replace(ask, seed=derive(ask.seed, self._asked - k)) for k in range(count)]

    def read(self, replies: Sequence[Reply]) -> list[Attempt]:
        """Those of the replies that hold any new and whole sentence."""
        self._last_reply = replies[-1].text
        if all(reply.is_thought for reply in replies):
            self._thinking = THINKING_TOKENS
        return [attempt for attempt in map(self._attempt, replies) if attempt.text]

    def passage(self, place: int, more: Attempt | None = None) -> Story:
        """A passage, as a story whose outline is its one event."""
        text = "\n\n".join(self.pieces[place] + ([more.text] if more else []))
        return Story(
            sentences=split(text) or [text], verbatim=text, outline=[self.brief.outline[place]]
        )

    def take(self, attempts: Sequence[Attempt]) -> None:
        """Keep the best attempt so far, if it is good enough or the tries are used up."""
        cue = self.cue
        assert cue
        self._attempts += attempts
        best = max(self._attempts, key=lambda attempt: attempt.merit, default=None)
        has_room = self._missing() > LONGEST * cue.words
        is_good = best and best.faults < best.MINOR and (best.delivered >= TOLD or has_room)
        if not is_good and self._tried < self.tries:
            return
        self._attempts, self._tried = [], 0
        if best:
            self.pieces[cue.event].append(best.text)
            self.delivered[cue.event] = best.delivered
            self._turns.append((cue, best.text))
            self._report(cue.event)
        self._failures = 0 if best else self._failures + (not cue.goes_on)
        is_last = cue.event == len(self.pieces) - 1
        if self._failures > 1 or (is_last and not any(self.pieces)):
            reply = excerpt(self._last_reply, 200)
            raise UserError(
                f"For the event {excerpt(self.brief.outline[cue.event])}, the model writes nothing "
                f"that is new story text. It said {reply}."
            )
        # What is missing is made up later, but after the last event nothing comes.
        slack = 0.1 * self.brief.words * cue.ends if is_last else 0.35 * self._share
        may_go_on = len(self.pieces[cue.event]) < 2 * self._share / PIECE_WORDS + 2
        if best and may_go_on and self._missing() > max(slack, FEWEST_WORDS):
            self._ask_for(cue.event)
        else:
            self._begin(cue.event + 1)

    def story(self, finish_reason: FinishReason = "stop") -> Story:
        passages = {at: self.passage(at) for at, pieces in enumerate(self.pieces) if pieces}
        return Story(
            sentences=[each for passage in passages.values() for each in passage.sentences],
            verbatim="\n\n".join(passage.text for passage in passages.values()),
            tells=[at + 1 for at, passage in passages.items() for _ in passage.sentences],
            outline=list(self.brief.outline),
            delivered=self.delivered,
            # A passage that was broken off matches no event, so a revision writes it again.
            event_ids=[
                "" if self.cue and at == self.cue.event else identity(event)
                for at, event in enumerate(self.brief.outline)
            ],
            finish_reason=finish_reason,
        )

    def _begin(self, place: int) -> None:
        """Go on to the next event that has no passage, with an equal share of the words left."""
        while place in self.kept:
            self._turns.append((Cue(place, _words(self.kept[place])), self.kept[place]))
            self._report(place)
            place += 1
        self.cue: Cue | None = None
        if place < len(self.pieces):
            left = self.brief.words - _words(*(each for own in self.pieces for each in own))
            self._share = max(FEWEST_WORDS, left / self.pieces[place:].count([]))
            self._place = place
            self._ask_for(place)

    def _ask_for(self, place: int) -> None:
        count = math.ceil(self._missing() / PIECE_WORDS)
        ends = count == 1 and place == len(self.pieces) - 1
        self.cue = Cue(place, round(self._missing() / count), bool(self.pieces[place]), ends)

    def _report(self, place: int) -> None:
        if self.on_piece:
            self.on_piece("\n\n".join(chain(*self.pieces[: place + 1])), place + 1)

    @property
    def _text(self) -> str:
        return "\n\n".join(each for own in self.pieces for each in own)

    def _missing(self) -> float:
        return self._share - _words(*self.pieces[self._place])

    def _attempt(self, reply: Reply) -> Attempt:
        cue = self.cue
        assert cue
        earlier = self._text
        said, seen = set(map(letters, split(earlier))), grams(earlier)
        kept: list[list[str]] = []
        size, dropped, is_full = 0, 0, False
        for paragraph in story_text(reply.text, self.brief.outline):
            kept.append([])
            for sentence in paragraph:
                own = grams(sentence)
                # A few words, such as "No," may well be said twice, but not as a whole passage.
                is_said = bool(own or not size) and letters(sentence) in said
                if is_said or share_of(own, seen) > 0.5:
                    dropped += 1
                elif is_full or (size and size + _words(sentence) > LONGEST * cue.words):
                    is_full = True
                else:
                    kept[-1].append(sentence)
                    size, seen = size + _words(sentence), seen | own
                    said.add(letters(sentence))
        while kept and not (kept[-1] and is_finished(kept[-1])):
            kept.pop()
        text = "\n\n".join(" ".join(paragraph) for paragraph in kept if paragraph)
        event, own = self.brief.outline[cue.event], grams(text)
        is_past = cue.goes_on or not is_flashback(event) or is_told_as_past(text)
        faults = (
            0.5 * (not is_past)
            + 0.15 * min(dropped, 3)
            + (0.3 if cue.ends else 0.05) * (is_full or reply.is_cut)
            + 1.5 * fmean(repeats(f"{earlier} {text}", 3)[-max(_words(text), 1) :] or [0])
            + 0.6 * share_of(own, grams(" ".join(self.brief.outline)))
            + 0.2 * abs(math.log(max(_words(text), 1) / cue.words))
        )
        return Attempt(text if own else "", faults)


def _words(*texts: str) -> int:
    return sum(len(text.split()) for text in texts)
