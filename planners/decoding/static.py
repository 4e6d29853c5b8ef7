"""Sampling in static shapes, so that a GPU can replay each whole step as one CUDA graph.

A step of the usual decoder launches hundreds of small operations, and a GPU waits for each. Here
the forward pass, the constraints and the draw read fixed buffers, and the host waits only once, for
the chosen tokens. It gives the same samples as the usual decoder, which the tests check on a CPU.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from planners.constraints import Actions
from planners.decoding.hypothesis import FRESH_SPANS, Hypothesis
from planners.decoding.inputs import DecoderInput
from planners.decoding.sampling import noise_for, perturbed_best
from planners.models.bart import Bart, is_bart
from planners.models.inference import for_decoding
from planners.models.packing import is_packable, packed_states, tree_states
from planners.models.precision import has_experts
from planners.models.types import Network
from planners.sequences import Output, on_device

FEWEST_ROWS = 4
"""A smaller batch gains more from drafts than from a graph, which has to be captured first."""

Forward = Callable[[Tensor, Tensor], Tensor]
"""Takes each row's newest token and its position, and returns the logits that follow."""


def suits(network: Network, inputs: Sequence[DecoderInput]) -> bool:
    """Whether every choice can be made on the device. That of a rollout always can."""
    return (
        len(inputs) >= FEWEST_ROWS
        and (is_packable(network) or is_bart(network))
        and not has_experts(network)  # Routing makes the host wait.
        and all(i.sampling.is_plain for i in inputs)
        and not any(i.used_verbs or any(span.closers for span in i.template) for i in inputs)
    )


@torch.no_grad()
def decode(
    network: Network, actions: Actions, inputs: Sequence[DecoderInput]
) -> list[Output | None]:
    """Nothing for a row that has refused a choice, which only the usual decoder can draw again."""
    network, rows = for_decoding(network), [Hypothesis(each, actions) for each in inputs]
    start = [network.config.decoder_start_token_id] if is_bart(network) else None
    for row in rows if start is None else ():  # A causal model reads given tokens with its source.
        while row.spans and (forced := row.forced) is not None:
            row.advance(forced, 0.0)
    before = [start or list(row.input.source) for row in rows]
    capacity = max(len(own) + most_tokens(each) for own, each in zip(before, inputs, strict=True))
    if start is None:
        read = [[*row.input.source, *row.output.tokens] for row in rows]
        forward = _causal_forward(network, read, capacity)
    else:
        forward = _bart_forward(network, [each.source for each in inputs], capacity)

    step = Step(forward, actions, len(rows))
    refused = set()
    while any(row.spans for row in rows):
        for row, choice in zip(rows, step(rows, before), strict=True):
            if row.spans and row.refuses(choice[0]):
                row.abort()
                refused.add(row)
            elif row.spans:
                row.advance(*(choice if (forced := row.forced) is None else (forced, 0.0)))
    return [None if row in refused else row.output for row in rows]


class Step:
    """One token for every row. A finished row keeps its place, and its choice is ignored."""

    def __init__(self, forward: Forward, actions: Actions, rows: int) -> None:
        self.forward, self.actions, device = forward, actions, actions.allowed.device
        self.state = torch.zeros(rows, 3 + FRESH_SPANS, dtype=torch.long, device=device)
        """Each row's token, position and rule, and the verbs that it avoids."""
        noise = noise_for([], actions.allowed.shape[1])
        self.noise = torch.zeros(rows, noise.shape[1], device=device)
        self.run: Callable[[], Tensor] | None = None

    def __call__(
        self, rows: Sequence[Hypothesis], before: list[list[int]]
    ) -> list[tuple[int, float]]:
        state = np.full(self.state.shape, -1)
        for line, row, own in zip(state, rows, before, strict=True):
            if row.spans:
                last, avoided = (row.output.tokens or own)[-1], row.avoided
                line[: 3 + len(avoided)] = (
                    last,
                    len(own) + len(row.output.tokens) - 1,
                    row.rule,
                    *avoided,
                )
            else:
                line[:3] = 0
        noise = noise_for(rows, self.actions.allowed.shape[1])
        self.state.copy_(torch.from_numpy(state), non_blocking=True)
        self.noise.copy_(torch.from_numpy(noise), non_blocking=True)
        self.run = self.run or (_captured(self.compute) if self.state.is_cuda else self.compute)
        return [(int(action), log_prob) for action, log_prob in self.run().tolist()]

    def compute(self) -> Tensor:
        """[row, 2]: the action and its log-probability. Running it twice does no harm."""
        tokens, positions, rules = self.state[:, :3].unbind(1)
        logits, avoided = self.forward(tokens, positions).float(), self.state[:, 3:]
        logits.scatter_add_(1, avoided.clamp(min=0), torch.where(avoided < 0, 0.0, -torch.inf))
        temperatures = self.noise[:, :1]
        log_probs = self.actions.log_probs(logits, rules, temperatures + (temperatures == 0))
        chosen = perturbed_best(log_probs, self.noise)
        return torch.cat([chosen.float(), log_probs.gather(1, chosen)], dim=1)


class _Cache:
    """One layer's keys and values, [row, head, position, width]."""

    def __init__(self, rows: int, heads: int, capacity: int, width: int, like: Tensor) -> None:
        self.keys, self.values = like.new_zeros(2, rows, heads, capacity, width)

    def write(self, positions: Tensor, keys: Tensor, values: Tensor) -> None:
        for table, new in ((self.keys, keys), (self.values, values)):
            new = new.reshape(*table.shape[:2], 1, -1).to(table.dtype)
            table.scatter_(2, positions[:, None, None, None].expand_as(new), new)

    def attend(self, mask: Tensor, queries: Tensor, scale: float | None = None) -> Tensor:
        # The heads that share a key head go in as its queries, so the cache is never repeated.
        grouped = queries.reshape(*self.keys.shape[:2], -1, self.keys.shape[3]).to(self.keys.dtype)
        mixed = functional.scaled_dot_product_attention(
            grouped, self.keys, self.values, mask, scale=scale
        )
        return mixed.reshape(queries.shape).to(queries.dtype)


def _causal_forward(network: Network, rows: Sequence[Sequence[int]], capacity: int) -> Forward:
    caches: list[_Cache] = []

    def keep(keys: Tensor, values: Tensor, nodes: Tensor) -> None:
        caches.append(cache := _Cache(len(rows), keys.shape[1], capacity, keys.shape[2], values))
        for table, new in ((cache.keys, keys), (cache.values, values)):
            table[:, :, : nodes.shape[1]] = new[nodes].transpose(1, 2)

    tree_states(network, rows, keep)

    def forward(tokens: Tensor, positions: Tensor) -> Tensor:
        mask = _up_to(positions, capacity)

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float, _: float) -> Tensor:
            caches[layer].write(positions, k, v)
            return caches[layer].attend(mask, q, scale)

        return network.get_output_embeddings()(packed_states(network, tokens, positions, attend))

    return forward


def _bart_forward(network: Network, sources: Sequence[Sequence[int]], capacity: int) -> Forward:
    bart = Bart(network)
    decoder = network.get_decoder()
    heads = network.config.decoder_attention_heads
    distinct = {source: n for n, source in enumerate(dict.fromkeys(map(tuple, sources)))}
    owners = on_device([distinct[tuple(source)] for source in sources], network.device)
    encoded, grid = bart.encode(list(distinct))
    source_mask, size, layers = grid.mask[owners], (encoded.shape[1] // heads, encoded), []
    for layer in decoder.layers:
        cross, attention = _Cache(0, heads, 0, *size), layer.encoder_attn
        projected = bart.project(encoded, attention.k_proj, attention.v_proj)
        cross.keys, cross.values = (grid.by_head(each, attention)[owners] for each in projected)
        layers.append((layer, _Cache(len(sources), heads, capacity, *size), cross))

    def forward(tokens: Tensor, positions: Tensor) -> Tensor:
        mask, hidden = _up_to(positions, capacity), bart.embed(decoder, tokens, positions)

        def remember(cache: _Cache, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            cache.write(positions, keys, values)
            return cache.attend(mask, queries)

        for layer, own, cross in layers:
            read = partial(cross.attend, source_mask)
            hidden = bart.layer(layer, hidden, partial(remember, own), read)
        return bart.logits(hidden)

    return forward


def most_tokens(input: DecoderInput) -> int:
    spans = (max(span.max_tokens, len(span.given or ())) + 1 for span in input.template)
    most = min(sum(spans), max(input.max_tokens, sum(s.least_tokens for s in input.template)))
    return most + -most % 16


def _up_to(positions: Tensor, capacity: int) -> Tensor:
    return torch.arange(capacity, device=positions.device) <= positions[:, None, None, None]


def _captured(compute: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """A first run on a side stream lets the libraries allocate what a capture would forbid."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        compute()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        result = compute()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay
