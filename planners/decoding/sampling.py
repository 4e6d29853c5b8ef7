"""Choosing each row's next action from the logits of one step."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from planners.constraints import Actions
from planners.decoding.hypothesis import Hypothesis
from planners.decoding.inputs import SamplingParams
from planners.sequences import on_device

BLOCK = 256
USUAL_NUCLEUS = {"cpu": 256}
"""A CPU sorts all tokens only if these hold too little. A GPU would have to wait to find out."""


def policy(actions: Actions, logits: Tensor, rows: Sequence[Hypothesis]) -> Tensor:
    """The log-probabilities [row, action] under each row's rule and temperature."""
    device = logits.device
    if avoided := [(index, token) for index, row in enumerate(rows) for token in row.avoided]:
        logits[tuple(on_device(avoided, device).T)] = -torch.inf
    if penalties := {(n, t): p for n, row in enumerate(rows) for t, p in row.penalties.items()}:
        cells = tuple(on_device(list(penalties), device).T)
        logits[cells] -= on_device(list(penalties.values()), device).to(logits.dtype)
    rules = on_device([row.rule for row in rows], device)
    temperatures = on_device([[row.temperature or 1.0] for row in rows], device)
    return actions.log_probs(logits, rules, temperatures)


def choose(actions: Actions, logits: Tensor, rows: Sequence[Hypothesis]) -> list[tuple[int, float]]:
    """Each row's action and its log-probability."""
    log_probs = policy(actions, logits, rows)
    choices = _draw(log_probs, rows)
    for index, row in enumerate(rows):
        if (forced := row.forced) is not None:
            choices[index] = forced, 0.0
        # Bans are checked on the text, because a word can be split into tokens in many ways.
        while row.refuses(action := choices[index][0]):
            log_probs[index, action] = -torch.inf
            log_probs[index] = log_probs[index].log_softmax(0)  # What is left could underflow.
            [choices[index]] = _draw(log_probs[index, None], [row])
    return choices


def best_choices(
    actions: Actions, logits: Tensor, rows: Sequence[Hypothesis], count: int
) -> list[list[tuple[int, float]]]:
    """For beam search: each row's `count` likeliest actions, or the one that is forced."""
    log_probs = policy(actions, logits, rows)
    forced = on_device([[row.forced or 0] for row in rows], logits.device)
    while True:
        places = torch.cat([forced, log_probs.topk(count).indices], dim=1)
        found = torch.stack([places.float(), log_probs.gather(1, places)], dim=2).tolist()
        choices = [
            [
                (int(action), log_prob)
                for action, log_prob in (own[1:] if row.forced is None else own[:1])
            ]
            for row, own in zip(rows, found, strict=True)
        ]
        refused = [(n, a) for n, row in enumerate(rows) for a, _ in choices[n] if row.refuses(a)]
        if not refused:
            return choices
        log_probs[tuple(on_device(refused, logits.device).T)] = -torch.inf


def noise_for(rows: Sequence[Hypothesis], actions: int) -> np.ndarray:
    """[row, column]: each row's temperature, and then Gumbel noise unless that is 0.

    A block of tokens is drawn, and then a token in it. That takes 450 random numbers a row, not
    50,000, so they can come from the CPU on any device. Inverting the cumulative distribution takes
    one, but is so sensitive to rounding that a row's sample would sometimes depend on its batch.
    """
    noise = np.zeros((len(rows), 1 + BLOCK + -(-actions // BLOCK)), np.float32)
    for line, row in zip(noise, rows, strict=True):
        if row.spans and row.temperature:
            line[0], line[1:] = row.temperature, row.random.gumbel(size=len(line) - 1)
    return noise


def perturbed_best(log_probs: Tensor, noise: Tensor) -> Tensor:
    samples, within, between = noise[:, :1] > 0, noise[:, 1 : 1 + BLOCK], noise[:, 1 + BLOCK :]
    even = functional.pad(log_probs, (0, -log_probs.shape[1] % BLOCK), value=-torch.inf)
    blocks = even.unflatten(1, (-1, BLOCK))
    masses = blocks.exp().sum(2).log().where(samples, blocks.amax(2))
    block = (masses + between).argmax(1, keepdim=True)
    members = blocks.take_along_dim(block[..., None], dim=1)[:, 0]
    return block * BLOCK + (members + within).argmax(1, keepdim=True)


def _draw(log_probs: Tensor, rows: Sequence[Hypothesis]) -> list[tuple[int, float]]:
    if any(row.temperature for row in rows):
        noise = on_device(noise_for(rows, log_probs.shape[1]), log_probs.device)
        chosen = perturbed_best(_truncated(log_probs, rows), noise)
    else:
        chosen = log_probs.argmax(1, keepdim=True)
    # A single transfer, so that the host waits for a GPU only once in each step.
    pairs = torch.cat([chosen.float(), log_probs.gather(1, chosen)], dim=1).tolist()
    return [(int(action), log_prob) for action, log_prob in pairs]


def _truncated(log_probs: Tensor, rows: Sequence[Hypothesis]) -> Tensor:
    """Keep each row's `top_k` likeliest actions, and of those the fewest that hold `top_p`."""
    limits: dict[int, SamplingParams] = {
        index: sampling
        for index, row in enumerate(rows)
        if row.temperature and ((sampling := row.input.sampling).top_k or sampling.top_p < 1)
    }
    log_probs = log_probs.clone() if limits else log_probs
    for index, sampling in limits.items():
        row = log_probs[index]
        most = sampling.top_k or USUAL_NUCLEUS.get(row.device.type, len(row))
        best, places = row.topk(min(most, len(row)))
        if not sampling.top_k and most < len(row) and best.exp().sum() < sampling.top_p:
            best, places = row.sort(descending=True)
        shares = best.softmax(0) if sampling.top_k else best.exp()
        is_beyond = shares.cumsum(0) - shares >= sampling.top_p
        row.fill_(-torch.inf).scatter_(
            0, places, best.log_softmax(0).masked_fill(is_beyond, -torch.inf)
        )
    return log_probs
