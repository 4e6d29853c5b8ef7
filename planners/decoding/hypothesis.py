"""The state of one sequence while it is decoded: its tokens, and its place in the template."""

import copy
from collections import Counter
from typing import Self

import numpy as np

from planners.constraints import Actions, Rule, Span, has_stop, rule_after
from planners.decoding.inputs import DecoderInput
from planners.sequences import Output
from stories.sentences import ends_sentence
from stories.story import letters
from stories.words import main_verb

FRESH_SPANS = 4
LOOK_AHEAD = 4
"""How many tokens of its hint a span may skip, for example by writing a name for "she"."""


class Hypothesis:
    def __init__(self, input: DecoderInput, actions: Actions) -> None:
        self.input, self.actions = input, actions
        self.output = Output(input.source)
        self.random = np.random.default_rng(input.seed)
        self.spans = tuple(input.template)
        """The spans that are not closed yet."""
        self.score, self.scored = 0.0, 0
        """For beam search: the log-probability and the number of actions, from the first choice."""
        self._verbs: tuple[int | None, ...] = ()
        self._said = input.said
        self._open_span()

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.output = self.output.copy()
        return twin

    @property
    def span(self) -> Span:
        return self.spans[0]

    @property
    def forced(self) -> int | None:
        """The next action if the template dictates it, and `None` if the network chooses."""
        if self.rule is not Rule.NO_CHOICE:
            return None
        given = self.span.given or ()
        return given[self.length] if self.length < len(given) else self.actions.end

    @property
    def temperature(self) -> float:
        """The temperature for the next action, which is 0 unless that action is sampled."""
        is_fixed = self.span.greedy or self.rule is Rule.NO_CHOICE
        return 0.0 if is_fixed else self.input.sampling.temperature

    @property
    def avoided(self) -> list[int]:
        """The tokens of recent verbs, if this span must not repeat them."""
        if not self.span.fresh or self.rule is Rule.NO_CHOICE:
            return []
        return [verb for verb in (*self._verbs, *self.input.used_verbs) if verb is not None]

    @property
    def penalties(self) -> dict[int, float]:
        """What each token of the output so far loses of its logit."""
        each, once = self.input.sampling.frequency_penalty, self.input.sampling.presence_penalty
        uses = Counter(self.output.tokens if each or once else ())
        return {token: once + each * count for token, count in uses.items()}

    @property
    def is_cancelled(self) -> bool:
        return self.input.is_cancelled is not None and self.input.is_cancelled()

    def refuses(self, action: int) -> bool:
        """Whether the action would complete a banned word, or a sentence that repeats another."""
        if self.rule is Rule.NO_CHOICE or self.span.greedy:  # An opening's event is the user's.
            return False
        ends, bans = action == self.actions.end, self.input.bans
        if self._said is not None and self.span.kind == "sentence":
            text = self.text + self.actions.pieces[action]
            is_whole = ends or self.length + 1 == self.limit or has_stop(text)
            if is_whole and letters(text) in self._said:
                return True
        return not ends and bans is not None and bans([*self._written, action])

    def draft(self, most: int) -> list[int]:
        """A guess at the next tokens: the rest of the span's hint, its end, and the next hint."""
        if most < 1 or not (hint := list(self.span.hint)):
            return []
        for token in self._written:
            if token in hint[:LOOK_AHEAD]:
                hint = hint[hint.index(token) + 1 :]
        has_stopped = self.rule in (Rule.AFTER_STOP, Rule.AFTER_QUOTED_STOP)
        guess = [*(() if has_stopped else hint), self.span.closer]
        guess += self.spans[1].hint if self.spans[1:] else ()
        # A longer draft would run past the network's last position.
        return guess[: max(0, min(most, self.input.max_tokens - len(self.output.tokens) - 1))]

    def take(self, action: int, log_prob: float, closer: int | None = None) -> None:
        span, ends = self.span, action == self.actions.end
        if ends and span.fresh:
            verbs = (token for token in self._written if main_verb(self.actions.pieces[token]))
            self._verbs = (*self._verbs, next(verbs, None))[-FRESH_SPANS:]
        if ends and span.kind == "sentence":
            self._said = None if self._said is None else self._said | {letters(self.text)}
        is_at_limit = ends and span.given is None and self.length == self.limit
        if is_at_limit and span.kind in ("sentence", "reply"):
            is_cut = span.kind == "reply" or not ends_sentence(self.text)
            self.output.cut |= {span.segment} if is_cut else set()
        token = action if not ends else span.closer if closer is None else closer
        if self.temperature:
            self.output.append(token, span.segment, self.rule, log_prob)
        else:
            self.output.append(token, span.segment)
        if self.scored or self.rule is not Rule.NO_CHOICE:
            self.score, self.scored = self.score + log_prob, self.scored + 1

        if ends:
            self.spans = self.spans[1:]
            self._open_span()
        else:
            self.length += 1
            self.text += self.actions.pieces[token]
            self._set_rule()

    def advance(self, action: int, log_prob: float, closer: int | None = None) -> None:
        """Take the action as final: tell any listener, and stop if it has gone."""
        self.take(action, log_prob, closer)
        if self.is_cancelled:
            self.abort()
        elif action == self.actions.end or self.span.kind == "reply":
            self.report()

    def abort(self) -> None:
        for span in self.spans:
            self.output.append(span.closer, span.segment)
        self.spans = ()

    def report(self) -> None:
        if self.input.on_span:
            self.input.on_span(self.output)

    @property
    def _written(self) -> list[int]:
        return self.output.tokens[len(self.output.tokens) - self.length :]

    def _open_span(self) -> None:
        self.text, self.length = "", 0
        if self.spans:
            later = sum(span.least_tokens for span in self.spans[1:])
            room = self.input.max_tokens - len(self.output.tokens) - later - 1
            self.limit = min(self.span.max_tokens, room)
            self._set_rule()

    def _set_rule(self) -> None:
        is_open = self.span.given is None and self.length < self.limit
        is_open &= not any(stop in self.text for stop in self.input.sampling.stop)
        self.rule = rule_after(self.text, self.length, self.span) if is_open else Rule.NO_CHOICE
