"""The decoding of one input: a single hypothesis that is sampled, or a beam of them."""

from collections.abc import Iterator, Sequence

from planners.constraints import Actions
from planners.decoding.hypothesis import Hypothesis
from planners.decoding.inputs import DecoderInput
from planners.sequences import Output

Choices = Sequence[tuple[int, float]]
"""Actions that a hypothesis may take, each with its log-probability."""


class Search:
    def __init__(self, input: DecoderInput, actions: Actions, parent: int) -> None:
        self.width = input.sampling.width
        self.live = {Hypothesis(input, actions): parent}
        """Each unfinished hypothesis, with the runner's row that it continues."""
        self.ended: list[Hypothesis] = []

    @property
    def output(self) -> Output:
        return self._winner().output

    def settle(self) -> None:
        """Set aside the hypotheses that have ended."""
        self.ended += [row for row in self.live if not row.spans]
        self.live = {row: parent for row, parent in self.live.items() if row.spans}
        if self.width > 1 and not self.live:
            self._winner().report()

    def extend_beam(self, choices: Sequence[Choices]) -> None:
        """A beam narrows as its hypotheses end. `choices` has an entry for each live one.

        Given tokens are scored too, so the search prefers text that leads up to them.
        """
        candidates = [
            (row, action, 0.0 if row.span.is_cue else log_prob)
            for row, own in zip(self.live, choices, strict=True)
            for action, log_prob in own
        ]
        candidates.sort(key=lambda each: -(each[0].score + each[2]))
        self.live = dict(self._children(candidates[: self.width - len(self.ended)]))

    def _children(
        self, chosen: Sequence[tuple[Hypothesis, int, float]]
    ) -> Iterator[tuple[Hypothesis, int]]:
        for row, action, log_prob in chosen:
            child = row.fork()
            child.take(action, log_prob)
            if child.is_cancelled:
                child.abort()
            yield child, self.live[row]

    def _winner(self) -> Hypothesis:
        return max(self.ended, key=lambda row: row.score / (row.scored or 1))
