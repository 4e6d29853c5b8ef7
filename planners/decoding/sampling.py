"""Choosing each row's next action from the logits of one step."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from planners.constraints import Actions
from planners.decoding.hypothesis import Hypothesis
from planners.decoding.inputs import SamplingParams

BLOCK = 256


def policy(actions: Actions, logits: Tensor, rows: Sequence[Hypothesis]) -> Tensor:
    """The log-probabilities [row, action] under each row's rule and temperature."""
    avoided = [(index, token) for index, row in enumerate(rows) for token in row.avoided]
    if avoided:
        logits[tuple(torch.tensor(avoided, device=logits.device).T)] = -torch.inf
    rules = torch.tensor([row.rule for row in rows], device=logits.device)
    temperatures = torch.tensor([[row.temperature or 1.0] for row in rows], device=logits.device)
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


def _draw(log_probs: Tensor, rows: Sequence[Hypothesis]) -> list[tuple[int, float]]:
    """Gumbel sampling of a block of tokens, and then of a token in it. Greedy rows get no noise.

    That takes 450 random numbers a row, not 50,000, so they can come from the CPU on any device.
    Inverting the cumulative distribution takes one, but is so sensitive to rounding that a row's
    sample would sometimes depend on its batch.
    """
    if any(row.temperature for row in rows):
        blocks = functional.pad(log_probs, (0, -log_probs.shape[1] % BLOCK), value=-torch.inf)
        noise = np.zeros((len(rows), 1 + BLOCK + blocks.shape[1] // BLOCK), np.float32)
        for index, row in enumerate(rows):
            if row.temperature:
                noise[index, 0], noise[index, 1:] = 1, row.random.gumbel(size=noise.shape[1] - 1)
                _truncate(blocks, index, row.input.sampling)
        chosen = _perturbed_best(blocks, torch.from_numpy(noise).to(blocks.device))
    else:
        chosen = log_probs.argmax(1, keepdim=True)
    # A single transfer, so that a GPU is synchronised only once in each step.
    pairs = torch.cat([chosen.float(), log_probs.gather(1, chosen)], dim=1).tolist()
    return [(int(action), log_prob) for action, log_prob in pairs]


def _perturbed_best(log_probs: Tensor, noise: Tensor) -> Tensor:
    samples, within, between = noise[:, :1] > 0, noise[:, 1 : 1 + BLOCK], noise[:, 1 + BLOCK :]
    blocks = log_probs.unflatten(1, (-1, BLOCK))
    masses = blocks.exp().sum(2).log().where(samples, blocks.amax(2))
    block = (masses + between).argmax(1, keepdim=True)
    members = blocks.take_along_dim(block[..., None], dim=1)[:, 0]
    return block * BLOCK + (members + within).argmax(1, keepdim=True)


def _truncate(log_probs: Tensor, index: int, sampling: SamplingParams) -> None:
    """Keep a row's `top_k` likeliest actions, and of those the fewest that hold `top_p`."""
    if sampling.top_k is None and sampling.top_p == 1:
        return
    row = log_probs[index]
    best, places = row.topk(min(sampling.top_k or len(row), len(row)))
    shares = best.softmax(0)
    kept = best.log_softmax(0).masked_fill(shares.cumsum(0) - shares >= sampling.top_p, -torch.inf)
    row.fill_(-torch.inf).scatter_(0, places, kept)
