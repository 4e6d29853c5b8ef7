"""A batch of searches on one network, which any input can join or leave between two steps."""

from collections.abc import Sequence
from itertools import accumulate, islice

from torch import Tensor

from planners.constraints import Actions
from planners.decoding.causal import PrefixCache
from planners.decoding.hypothesis import Hypothesis
from planners.decoding.inputs import DecoderInput, StepInput
from planners.decoding.runners import model_runner
from planners.decoding.sampling import best_choices, choose
from planners.decoding.search import Search
from planners.models.types import Network

CHEAP_TOKENS = 10
"""A step reads all the weights, so it costs little more with this many tokens than with one."""
LONGEST_DRAFT = 5


class Batch:
    def __init__(
        self, network: Network, actions: Actions, cache: PrefixCache | None = None
    ) -> None:
        self.actions, self.runner = actions, model_runner(network, cache)
        self.searches: list[Search] = []
        """Those that are not finished."""

    def add(self, inputs: Sequence[DecoderInput]) -> list[Search]:
        sources = list(dict.fromkeys(tuple(each.source) for each in inputs))
        rows = dict(zip(sources, self.runner.add(sources), strict=True))
        added = [Search(each, self.actions, rows[tuple(each.source)]) for each in inputs]
        self.searches += added
        return added

    def step(self, active: Sequence[Search] | None = None) -> None:
        """Advance these searches, or all, by one forward pass. The others keep their caches."""
        active = self.searches if active is None else active
        alike = self._sampled_rows([search for search in active if search.width == 1])
        beams = [search for search in active if search.width > 1 and search.live]
        in_beams = [(row, parent) for search in beams for row, parent in search.live.items()]
        if alike or in_beams:
            room = min(CHEAP_TOKENS // (len(alike) + len(in_beams)) - 1, LONGEST_DRAFT)
            room *= self.runner.is_flexible
            sampled = [feed._replace(draft=group[0].draft(room)) for feed, group in alike.items()]
            searched = [StepInput(parent, row.output.tokens) for row, parent in in_beams]
            groups = [*alike.values(), *([row] for row, _ in in_beams)]
            logits = self._forward([*sampled, *searched], groups)
            self._verify(logits[: len(logits) - len(searched)], sampled, groups)
            if in_beams:
                rows, most = [row for row, _ in in_beams], max(search.width for search in beams)
                choices = iter(best_choices(self.actions, logits[-len(rows) :], rows, most))
                for search in beams:
                    search.extend_beam(list(islice(choices, len(search.live))))
        for search in active:
            search.settle()
        self.searches = [search for search in self.searches if search.live]

    def _sampled_rows(self, searches: Sequence[Search]) -> dict[StepInput, list[Hypothesis]]:
        """The rows that need logits. Those whose tokens are still identical share them."""
        alike: dict[StepInput, list[Hypothesis]] = {}
        for row, parent in (each for search in searches for each in search.live.items()):
            while self.runner.is_flexible and row.spans and not row.span.closers:
                if (forced := row.forced) is None:
                    break
                row.advance(forced, 0.0)
            if row.spans:
                alike.setdefault(StepInput(parent, tuple(row.output.tokens)), []).append(row)
        return alike

    def _forward(self, feeds: list[StepInput], groups: list[list[Hypothesis]]) -> Tensor:
        """Run the network, and tell every hypothesis which of the runner's rows is now its own."""
        places = {row: place for place, group in enumerate(groups) for row in group}
        idle: dict[int, int] = {}
        for search in self.searches:
            for row, parent in search.live.items():
                if row.spans and row not in places:
                    places[row] = idle.setdefault(parent, len(feeds) + len(idle))
                search.live[row] = places.get(row, parent)
        return self.runner.logits(feeds, list(idle))

    def _verify(
        self, logits: Tensor, feeds: list[StepInput], groups: list[list[Hypothesis]]
    ) -> None:
        """Choose each row's next token, and go on choosing while the choices match its draft.

        This is speculative decoding. It saves forward passes, and does not change the output.
        """
        firsts = accumulate((1 + len(feed.draft) for feed in feeds), initial=0)
        starts = zip(feeds, firsts, groups, strict=False)
        live = [(row, at, feed.draft) for feed, at, rows in starts for row in rows]
        while live:
            rows, places, _ = zip(*live, strict=True)
            own = logits if places == tuple(range(len(logits))) else logits[list(places)]
            choices = choose(self.actions, own, rows)
            for index, (row, (action, log_prob)) in enumerate(zip(rows, choices, strict=True)):
                closers = row.span.closers if action == self.actions.end else ()
                closer = closers[int(own[index, list(closers)].argmax())] if closers else None
                row.advance(action, log_prob, closer)
            live = [
                (row, at + 1, draft[1:])
                for row, at, draft in live
                if draft and row.spans and row.output.tokens[-1] == draft[0]
            ]
