"""One request's walk through its template."""

import copy
from typing import Self

import numpy as np

from planners.constraints import Actions, Rule, Slot, rule_after
from planners.decoding.request import Request
from planners.sequences import Output
from stories.metrics.text import main_verb

FRESH_SLOTS = 4
LOOK_AHEAD = 4
"""How far into its hint a slot may skip, as when it names whom the hint calls "she"."""


class Row:
    def __init__(self, request: Request, actions: Actions) -> None:
        self.request, self.actions = request, actions
        self.output = Output(request.source)
        self.random = np.random.default_rng(request.seed)
        self.slots = tuple(request.template)
        """Those that are not closed yet."""
        self.score, self.scored = 0.0, 0
        """For beam search: the log-probability and the number of actions, from the first choice."""
        self._verbs: tuple[int | None, ...] = ()
        self._open_slot()

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.output = self.output.copy()
        return twin

    @property
    def slot(self) -> Slot:
        return self.slots[0]

    @property
    def forced(self) -> int | None:
        """The next action, if there is no choice."""
        if self.rule is not Rule.NO_CHOICE:
            return None
        given = self.slot.given or ()
        return given[self.length] if self.length < len(given) else self.actions.end

    @property
    def temperature(self) -> float:
        """0 unless the next action is sampled."""
        is_fixed = self.slot.greedy or self.rule is Rule.NO_CHOICE
        return 0.0 if is_fixed else self.request.strategy.temperature

    @property
    def avoided(self) -> list[int]:
        """The recent verbs, where the slot has to find a new one."""
        if not self.slot.fresh or self.rule is Rule.NO_CHOICE:
            return []
        return [verb for verb in self._verbs if verb is not None]

    @property
    def is_abandoned(self) -> bool:
        return self.request.abandoned is not None and self.request.abandoned()

    def refuses(self, action: int) -> bool:
        """Whether the action would complete a banned word."""
        if self.request.bans is None or self.rule is Rule.NO_CHOICE or action == self.actions.end:
            return False
        return self.request.bans([*self._written, action])

    def draft(self, most: int) -> list[int]:
        """A guess at the next tokens: the rest of the slot's hint, its end, and the next hint."""
        if most < 1 or not (hint := list(self.slot.hint)):
            return []
        for token in self._written:
            if token in hint[:LOOK_AHEAD]:
                hint = hint[hint.index(token) + 1 :]
        has_stopped = self.rule in (Rule.AFTER_STOP, Rule.AFTER_QUOTED_STOP)
        guess = [*(() if has_stopped else hint), self.slot.closer]
        guess += self.slots[1].hint if self.slots[1:] else ()
        # The network has no position beyond the request's last.
        return guess[: max(0, min(most, self.request.max_tokens - len(self.output.tokens) - 1))]

    def take(self, action: int, log_prob: float, closer: int | None = None) -> None:
        slot, ends = self.slot, action == self.actions.end
        if ends and slot.fresh:
            verbs = (token for token in self._written if main_verb(self.actions.pieces[token]))
            self._verbs = (*self._verbs, next(verbs, None))[-FRESH_SLOTS:]
        token = action if not ends else slot.closer if closer is None else closer
        if self.temperature:
            self.output.append(token, slot.segment, self.rule, log_prob)
        else:
            self.output.append(token, slot.segment)
        if self.scored or self.rule is not Rule.NO_CHOICE:
            self.score, self.scored = self.score + log_prob, self.scored + 1

        if ends:
            self.slots = self.slots[1:]
            self._open_slot()
        else:
            self.length += 1
            self.text += self.actions.pieces[token]
            self._set_rule()

    def wind_up(self) -> None:
        for slot in self.slots:
            self.output.append(slot.closer, slot.segment)
        self.slots = ()

    def report(self) -> None:
        if self.request.on_slot:
            self.request.on_slot(self.output)

    @property
    def _written(self) -> list[int]:
        return self.output.tokens[len(self.output.tokens) - self.length :]

    def _open_slot(self) -> None:
        self.text, self.length = "", 0
        if self.slots:
            later = sum(slot.least_tokens for slot in self.slots[1:])
            room = self.request.max_tokens - len(self.output.tokens) - later - 1
            self.limit = min(self.slot.max_tokens, room)
            self._set_rule()

    def _set_rule(self) -> None:
        is_open = self.slot.given is None and self.length < self.limit
        self.rule = rule_after(self.text, self.length, self.slot) if is_open else Rule.NO_CHOICE
