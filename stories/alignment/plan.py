"""The transport plan between the events of an outline and the sentences of free prose.

BPOT's balanced plan gives each event an equal share of the sentences that resemble it. In prose,
most sentences are speech or description that resemble no event, and passages are uneven. So here
each sentence has a mass of 1, an event's mass is only drawn towards an equal share, and an event's
sentences must be neighbours. The plan is the entropic optimum under those constraints: the mean
of all divisions into passages, each weighted by exp(-cost). As in any entropic transport, it is the
gradient of the log of their summed weights, which dynamic programming finds exactly.
"""

import math
from bisect import bisect
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

BETA = 1.0
MOST_CUTS = 160
"""In a longer story, a passage can start only at every second sentence, or third, and so on."""
MOVES_TRIED, MOST_MOVES = 32, 4
"""How many moves of one event are weighed at a time, and how many may follow one another."""
IMPOSSIBLE = -1e4

Order = tuple[int, ...]


class Weights(NamedTuple):
    """What a passage gains from each sign. `experiments/alignment.py` fits them."""

    likeness: float = 0.18
    shared_words: float = 1.05
    best_likeness: float = 0.74
    first_likeness: float = 0.23
    topic: float = 1.9
    paragraph: float = 3.76
    change: float = 3.04
    size: float = 2.38
    uneven: float = -0.33
    left_out: float = -4.0
    moved: float = -3.5


WEIGHTS = Weights()


@dataclass(frozen=True)
class Problem:
    events: Tensor
    sentences: Tensor
    """Unit vectors: [event, width] and [sentence, width]."""
    shared_words: Tensor
    """[event, sentence]: how much of the event's rarer words the sentence has."""
    words: Tensor
    starts_paragraph: Tensor
    """These two are [sentence]."""


def rbf_cost(events: Tensor, sentences: Tensor, beta: float) -> Tensor:
    """BPOT's eq. 7 for unit vectors: [batch, n, width] and [batch, m, width] to [batch, n, m]."""
    squared_distance = (2 - 2 * events @ sentences.mT).clamp(min=0)
    return 1 - torch.exp(-squared_distance / (2 * beta**2))


def transport_plan(problem: Problem, beta: float = BETA, weights: Weights = WEIGHTS) -> Tensor:
    """[event, sentence]. Each column sums to 1, and the row of an event that is left out to 0."""
    with torch.inference_mode(False), torch.enable_grad():
        nudge = torch.zeros(problem.shared_words.shape, requires_grad=True)
        gains = passage_gains(problem, beta, weights, nudge)
        orders = _likely_orders(gains.detach(), weights.moved)
        [plan] = torch.autograd.grad(log_weights(gains, orders, weights.moved).logsumexp(0), nudge)
    return plan.clamp(min=0) / plan.clamp(min=0).sum(0)


def covering_plan(problem: Problem, beta: float) -> Tensor:
    """A plan in which even an event that is not told gets the sentences where it belonged."""
    return transport_plan(problem, beta, WEIGHTS._replace(left_out=10 * WEIGHTS.left_out))


def passage_gains(problem: Problem, beta: float, weights: Weights, nudge: Tensor) -> Tensor:
    """[event, start, end]: minus the cost of each passage, with `nudge` added to each sentence."""
    count, length = problem.shared_words.shape
    cuts = torch.tensor([*range(0, length, math.ceil(length / MOST_CUTS)), length])
    starts = cuts.clamp(max=length - 1)

    def summed(values: Tensor) -> Tensor:
        totals = pad(values.cumsum(-1), (1, 0))[..., cuts]
        return totals[..., None, :] - totals[..., :, None]

    # What all the events or all the sentences share, such as the hero's name, places nothing.
    events, sentences = (each - each.mean(0) for each in (problem.events, problem.sentences))
    likeness = -rbf_cost(normalize(events), normalize(sentences), beta)
    likeness = (likeness - likeness.mean()) / (likeness.std(correction=0) + 1e-3)
    best = summed(likeness.double().mul(2).exp()).clamp(min=1e-9).log().float() / 2
    running = pad(sentences.cumsum(0), (0, 0, 1, 0))
    sizes = torch.cdist(running[cuts], running[cuts]).clamp(min=0.5)
    before, after = (running[(cuts + step).clamp(0, length)] - running[cuts] for step in (-3, 3))
    share = (summed(problem.words) * count / problem.words.sum()).clamp(min=1e-3).log()
    of_start = weights.paragraph * problem.starts_paragraph[starts]
    of_start = of_start + weights.change * torch.cosine_similarity(before, after)
    gains = (
        summed(nudge + weights.likeness * likeness + weights.shared_words * problem.shared_words)
        + weights.best_likeness * best
        + weights.topic * summed(normalize(events) @ sentences.T) / sizes
        + (weights.first_likeness * likeness[:, starts] + of_start)[..., None]
        + weights.size * share
        + weights.uneven * share**2
    )
    gains = torch.where(cuts[:, None] < cuts, gains, IMPOSSIBLE)
    return torch.where(cuts[:, None] == cuts, weights.left_out, gains)


def log_weights(gains: Tensor, orders: list[Order], moved: float) -> Tensor:
    """For each order of the events, the log of the summed weights of its divisions."""
    reached = torch.full((len(orders), gains.shape[1]), IMPOSSIBLE)
    reached[:, 0] = 0
    for events in torch.tensor(orders).T:
        reached = (reached[:, :, None] + gains[events]).logsumexp(1)
    return reached[:, -1] + moved * torch.tensor([out_of_place(order) for order in orders])


def out_of_place(order: Order) -> int:
    """The fewest events that must be moved to put them all in order."""
    rising: list[int] = []
    for event in order:
        at = bisect(rising, event)
        rising[at : at + 1] = [event]
    return len(order) - len(rising)


def moves(order: Order, gains: Tensor) -> list[Order]:
    """The most promising orders in which one event has another place."""
    count, cuts = len(order), torch.linspace(0, gains.shape[1] - 1, len(order) + 1)
    in_part = gains[list(order)][:, cuts[:-1].floor().long(), cuts[1:].ceil().long()]
    promise = (in_part - in_part.diagonal()[:, None]).flatten()
    found = {}
    for old, new in (divmod(at, count) for at in promise.argsort(descending=True).tolist()):
        others = order[:old] + order[old + 1 :]
        found[(*others[:new], order[old], *others[new:])] = True
        if len(found) == MOVES_TRIED:
            break
    return list(found)


def _likely_orders(gains: Tensor, moved: float) -> list[Order]:
    """The outline's own order is left only as far as the story clearly leaves it."""
    best: Order = tuple(range(len(gains)))
    weights: dict[Order, float] = {}
    for _ in range(MOST_MOVES):
        if not (new := [each for each in {best, *moves(best, gains)} if each not in weights]):
            break
        weights |= zip(new, log_weights(gains, new, moved).tolist(), strict=True)
        best = max(weights, key=weights.__getitem__)
    return [order for order, weight in weights.items() if weight > weights[best] - 6]
