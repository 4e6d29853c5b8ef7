"""The decoding loops: greedy or sampled with speculative drafts, and beam search."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from planners.constraints import Actions
from planners.decoding.causal import PrefixCache
from planners.decoding.hypothesis import Hypothesis
from planners.decoding.inputs import DecoderInput, StepInput
from planners.decoding.runners import ModelRunner, model_runner
from planners.decoding.sampling import choose, policy
from planners.models.backbones import Network
from planners.sequences import Output

BATCH_SIZES = {"cpu": 64, "cuda": 256}
CHEAP_TOKENS = 10
"""A step reads all the weights, so it costs little more with this many tokens than with one."""
LONGEST_DRAFT = 5


@torch.no_grad()
def decode(
    network: Network,
    actions: Actions,
    inputs: Sequence[DecoderInput],
    cache: PrefixCache | None = None,
) -> list[Output]:
    """Fill in each input's template. An output does not depend on the other inputs.

    Calls on one causal network that share a `cache` do not read the same prefix twice.
    """
    assert not network.training, "decode without dropout"
    most = BATCH_SIZES.get(network.device.type, BATCH_SIZES["cpu"])
    outputs: dict[int, Output] = {}
    for width in {each.sampling.width for each in inputs}:
        places = [place for place, r in enumerate(inputs) if r.sampling.width == width]
        size = max(1, most // width)
        for batch in (places[first : first + size] for first in range(0, len(places), size)):
            rows = [Hypothesis(inputs[place], actions) for place in batch]
            sources = [row.input.source for row in rows]
            runner = model_runner(network, sources, width * len(rows), cache)
            done = (_sample if width == 1 else _beam_search)(runner, actions, rows)
            outputs.update(zip(batch, (row.output for row in done), strict=True))
    return [outputs[place] for place in range(len(inputs))]


def _sample(runner: ModelRunner, actions: Actions, rows: list[Hypothesis]) -> list[Hypothesis]:
    """Greedy or sampled decoding. Rows whose tokens are still identical share their logits."""
    sources = [tuple(row.input.source) for row in rows]
    parents = {row: sources.index(source) for row, source in zip(rows, sources, strict=True)}
    while True:
        for row in parents if runner.takes_many_tokens else ():
            while row.spans and (forced := row.forced) is not None and not row.span.closers:
                _take(row, forced, 0.0)
        alike: dict[StepInput, list[Hypothesis]] = {}
        for row, parent in parents.items():
            if row.spans:
                alike.setdefault(StepInput(parent, tuple(row.output.tokens)), []).append(row)
        if not alike:
            return rows
        room = min(CHEAP_TOKENS // len(alike) - 1, LONGEST_DRAFT) * runner.takes_many_tokens
        feeds = [feed._replace(draft=group[0].draft(room)) for feed, group in alike.items()]
        _verify(actions, runner.logits(feeds), feeds, list(alike.values()))
        parents = {row: place for place, group in enumerate(alike.values()) for row in group}


def _verify(
    actions: Actions, logits: Tensor, feeds: list[StepInput], groups: list[list[Hypothesis]]
) -> None:
    """Choose each row's next token, and go on choosing while the choices match the row's draft.

    This is speculative decoding. It saves forward passes, and the output is the same without it.
    """
    firsts = accumulate((1 + len(feed.draft) for feed in feeds), initial=0)
    starts = zip(feeds, firsts, groups, strict=False)
    live = [(row, at, feed.draft) for feed, at, rows in starts for row in rows]
    while live:
        rows, places, _ = zip(*live, strict=True)
        own = logits if places == tuple(range(len(logits))) else logits[list(places)]
        for index, (row, choice) in enumerate(zip(rows, choose(actions, own, rows), strict=True)):
            closers = row.span.closers if choice[0] == actions.end else ()
            closer = closers[int(own[index, list(closers)].argmax())] if closers else None
            _take(row, *choice, closer)
        live = [
            (row, at + 1, draft[1:])
            for row, at, draft in live
            if draft and row.spans and row.output.tokens[-1] == draft[0]
        ]


def _take(row: Hypothesis, action: int, log_prob: float, closer: int | None = None) -> None:
    row.take(action, log_prob, closer)
    if row.is_cancelled:
        row.abort()
    elif action == row.actions.end:
        row.report()


def _beam_search(runner: ModelRunner, actions: Actions, rows: list[Hypothesis]) -> list[Hypothesis]:
    """Beam search. A beam narrows as its hypotheses end, and the best mean log-probability wins.

    Given tokens are scored too, so the search prefers text that leads up to them.
    """
    width = rows[0].input.sampling.width
    beams = [[row] for row in rows]
    ended: list[list[Hypothesis]] = [[] for _ in rows]
    parents = list(range(len(rows)))
    while live := [row for beam in beams for row in beam]:
        feeds = list(map(StepInput, parents, (row.output.tokens for row in live)))
        log_probs, parents, first = policy(actions, runner.logits(feeds), live), [], 0
        for beam, done in zip(beams, ended, strict=True):
            children = list(_best(beam, log_probs[first : first + len(beam)], width - len(done)))
            done += [child for _, child in children if not child.spans]
            parents += [first + parent for parent, child in children if child.spans]
            first += len(beam)
            beam[:] = [child for _, child in children if child.spans]
    winners = [max(done, key=lambda row: row.score / (row.scored or 1)) for done in ended]
    for row in winners:
        row.report()
    return winners


def _best(
    beam: list[Hypothesis], log_probs: Tensor, count: int
) -> Iterator[tuple[int, Hypothesis]]:
    """The `count` best continuations of a beam, each with the index of its parent."""
    candidates = []
    for parent, (row, options) in enumerate(zip(beam, log_probs, strict=True)):
        if (forced := row.forced) is None:
            best = options.topk(count).indices.tolist()
            while refused := list(filter(row.refuses, best)):
                options[refused] = -torch.inf
                best = options.topk(count).indices.tolist()
        else:
            best = [forced]
        scores = [0.0] if row.span.is_cue else options[best].tolist()
        for action, log_prob in zip(best, scores, strict=True):
            candidates.append((row.score + log_prob, parent, action, log_prob))
    for _, parent, action, log_prob in sorted(candidates, key=lambda c: -c[0])[:count]:
        child = beam[parent].fork()
        child.take(action, log_prob)
        if child.is_cancelled:
            child.abort()
        yield parent, child
