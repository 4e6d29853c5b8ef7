"""Stepping a batch of rows to the ends of their templates, one hypothesis each or a beam."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from planners.constraints import Actions
from planners.decoding.choosing import choose, policy
from planners.decoding.request import Feed, Request
from planners.decoding.rows import Row
from planners.decoding.steppers import start
from planners.models.backbones import Network
from planners.sequences import Output

ROWS_AT_ONCE = {"cpu": 64, "cuda": 256}
CHEAP_TOKENS = 10
"""A step reads all the weights, so it costs little more with this many tokens than with one."""
LONGEST_DRAFT = 5


@torch.no_grad()
def decode(network: Network, actions: Actions, requests: Sequence[Request]) -> list[Output]:
    assert not network.training, "decode without dropout"
    most = ROWS_AT_ONCE.get(network.device.type, ROWS_AT_ONCE["cpu"])
    outputs: dict[int, Output] = {}
    for width in {request.strategy.width for request in requests}:
        places = [place for place, r in enumerate(requests) if r.strategy.width == width]
        size = max(1, most // width)
        for batch in (places[first : first + size] for first in range(0, len(places), size)):
            rows = [Row(requests[place], actions) for place in batch]
            done = (_follow if width == 1 else _search)(network, actions, rows)
            outputs.update(zip(batch, (row.output for row in done), strict=True))
    return [outputs[place] for place in range(len(requests))]


def _follow(network: Network, actions: Actions, rows: list[Row]) -> list[Row]:
    """Greedy or sampled. Rows that are still alike, as an input's samples start, share a feed."""
    sources = [tuple(row.request.source) for row in rows]
    stepper = start(network, sources, len(rows))
    parents = {row: sources.index(source) for row, source in zip(rows, sources, strict=True)}
    while True:
        for row in parents if stepper.reads_ahead else ():
            while row.slots and (forced := row.forced) is not None and not row.slot.closers:
                _take(row, forced, 0.0)
        alike: dict[Feed, list[Row]] = {}
        for row, parent in parents.items():
            if row.slots:
                alike.setdefault(Feed(parent, tuple(row.output.tokens)), []).append(row)
        if not alike:
            return rows
        room = min(CHEAP_TOKENS // len(alike) - 1, LONGEST_DRAFT) * stepper.reads_ahead
        feeds = [feed._replace(draft=group[0].draft(room)) for feed, group in alike.items()]
        _verify(actions, stepper.logits(feeds), feeds, list(alike.values()))
        parents = {row: place for place, group in enumerate(alike.values()) for row in group}


def _verify(actions: Actions, logits: Tensor, feeds: list[Feed], groups: list[list[Row]]) -> None:
    """Let each row choose, and choose again for as long as it has chosen what its draft says.

    A draft thus saves steps, and never changes a result.
    """
    firsts = accumulate((1 + len(feed.draft) for feed in feeds), initial=0)
    live = [
        (row, at, f.draft)
        for f, at, rows in zip(feeds, firsts, groups, strict=False)
        for row in rows
    ]
    while live:
        rows, places, _ = zip(*live, strict=True)
        own = logits if places == tuple(range(len(logits))) else logits[list(places)]
        for index, (row, choice) in enumerate(zip(rows, choose(actions, own, rows), strict=True)):
            closers = row.slot.closers if choice[0] == actions.end else ()
            _take(
                row, *choice, closers[int(own[index, list(closers)].argmax())] if closers else None
            )
        live = [
            (row, at + 1, draft[1:])
            for row, at, draft in live
            if draft and row.slots and row.output.tokens[-1] == draft[0]
        ]


def _take(row: Row, action: int, log_prob: float, closer: int | None = None) -> None:
    row.take(action, log_prob, closer)
    if row.is_abandoned:
        row.wind_up()
    elif action == row.actions.end:
        row.report()


def _search(network: Network, actions: Actions, rows: list[Row]) -> list[Row]:
    """Beam search. A beam narrows as its hypotheses end, and the best mean log-probability wins.

    Given tokens are scored too, so the search prefers text that leads up to them.
    """
    width = rows[0].request.strategy.width
    stepper = start(network, [row.request.source for row in rows], width * len(rows))
    beams = [[row] for row in rows]
    ended: list[list[Row]] = [[] for _ in rows]
    parents = list(range(len(rows)))
    while live := [row for beam in beams for row in beam]:
        feeds = [Feed(parent, row.output.tokens) for parent, row in zip(parents, live, strict=True)]
        log_probs, parents, first = policy(actions, stepper.logits(feeds), live), [], 0
        for beam, done in zip(beams, ended, strict=True):
            children = list(_best(beam, log_probs[first : first + len(beam)], width - len(done)))
            done += [child for _, child in children if not child.slots]
            parents += [first + parent for parent, child in children if child.slots]
            first += len(beam)
            beam[:] = [child for _, child in children if child.slots]
    winners = [max(done, key=lambda row: row.score / (row.scored or 1)) for done in ended]
    for row in winners:
        row.report()
    return winners


def _best(beam: list[Row], log_probs: Tensor, count: int) -> Iterator[tuple[int, Row]]:
    """The `count` best continuations of a beam, each with the place of its parent."""
    candidates = []
    for parent, (row, options) in enumerate(zip(beam, log_probs, strict=True)):
        if (forced := row.forced) is None:
            best = options.topk(count).indices.tolist()
            while refused := list(filter(row.refuses, best)):
                options[refused] = -torch.inf
                best = options.topk(count).indices.tolist()
        else:
            best = [forced]
        for action, log_prob in zip(best, options[best].tolist(), strict=True):
            candidates.append((row.score + log_prob, parent, action, log_prob))
    for _, parent, action, log_prob in sorted(candidates, key=lambda c: -c[0])[:count]:
        child = beam[parent].fork()
        child.take(action, log_prob)
        if child.is_abandoned:
            child.wind_up()
        yield parent, child
