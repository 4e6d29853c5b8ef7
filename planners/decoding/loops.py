"""Stepping a batch of rows to the ends of their templates, one hypothesis each or a beam."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from planners.backbones import Network
from planners.constraints import Actions
from planners.decoding.choosing import choose, policy
from planners.decoding.request import Request
from planners.decoding.rows import Row
from planners.decoding.steppers import start
from planners.sequences import Output

ROWS_AT_ONCE = {"cpu": 64, "cuda": 256}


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
    """Greedy or sampled: each row takes one action a step."""
    stepper, live = start(network, [row.request.source for row in rows], len(rows)), rows
    while live:
        logits = stepper.logits()
        for index, (row, choice) in enumerate(
            zip(live, choose(actions, logits, live), strict=True)
        ):
            ends, closer = choice[0] == actions.end, None
            if ends and (closers := row.slot.closers):
                closer = closers[int(logits[index, list(closers)].argmax())]
            row.take(*choice, closer)
            if row.is_abandoned:
                row.wind_up()
            elif ends:
                row.report()
        staying = _in_place([index for index, row in enumerate(live) if row.slots])
        live = [live[index] for index in staying]
        stepper.advance(staying, [row.output.tokens[-1] for row in live])
    return rows


def _in_place(indices: list[int]) -> list[int]:
    """The indices in the order that moves the fewest caches: the last fill the others' gaps."""
    kept, last = set(indices), reversed(indices)
    return [place if place in kept else next(last) for place in range(len(indices))]


def _search(network: Network, actions: Actions, rows: list[Row]) -> list[Row]:
    """Beam search. A beam narrows as its hypotheses end, and the best mean log-probability wins.

    Given tokens are scored too, so the search prefers text that leads up to them.
    """
    width = rows[0].request.strategy.width
    stepper = start(network, [row.request.source for row in rows], width * len(rows))
    beams = [[row] for row in rows]
    ended: list[list[Row]] = [[] for _ in rows]
    while live := [row for beam in beams for row in beam]:
        log_probs, parents, first = policy(actions, stepper.logits(), live), [], 0
        for beam, done in zip(beams, ended, strict=True):
            children = list(_best(beam, log_probs[first : first + len(beam)], width - len(done)))
            done += [child for _, child in children if not child.slots]
            parents += [first + parent for parent, child in children if child.slots]
            first += len(beam)
            beam[:] = [child for _, child in children if child.slots]
        stepper.advance(parents, [row.output.tokens[-1] for beam in beams for row in beam])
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
