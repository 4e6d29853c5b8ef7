"""Teacher forcing: how likely a network finds given outputs, token by token and by segment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from planners.action_log_probs import Policy, action_log_probs, log_probs_of_states
from planners.constraints import Actions, Rule
from planners.models.backbones import is_causal
from planners.models.bart import Bart, is_bart
from planners.models.output_layer import frozen_head, mixed_backward
from planners.models.packing import is_packable, tree_states
from planners.models.precision import own_forward
from planners.models.types import Network
from planners.sequences import Output, padded, present


class ActionScores(NamedTuple):
    """One value for each position at which the sampler had a choice."""

    log_probs: Tensor
    old_log_probs: Tensor
    """Those that the sampler recorded."""
    entropy: Tensor
    chosen: Tensor
    """Which of the scored tokens these are."""


@dataclass
class Scores:
    """The result of one pass over a batch. Its tokens are packed into one row, without padding.

    A segment is an event or a sentence. Results by segment have the shape [row, segment].
    """

    outputs: Sequence[Output]
    scored: Tensor
    """[row, position]: which of the outputs' tokens were scored."""
    logits: Tensor
    """These have no rows if they were not wanted, or if there is a `head`."""
    states: Tensor
    """[token, width]: the decoder's last hidden states."""
    head: Tensor | None = None
    """The matrix of a frozen output layer, whose logits are made a few at a time when needed."""

    def split(self, counts: Sequence[int]) -> list["Scores"]:
        """The scores of consecutive runs of this many outputs."""
        parts = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
        sizes = [sum(len(output.scored) for output in self.outputs[part]) for part in parts]
        logits = self.logits.split(sizes) if len(self.logits) else [self.logits] * len(sizes)
        runs = zip(parts, logits, self.states.split(sizes), strict=True)
        return [
            Scores(self.outputs[part], self.scored[part], logits, states, self.head)
            for part, logits, states in runs
        ]

    def flat(self, field: Callable[[Output], Sequence[float]]) -> Tensor:
        """A per-token field of the outputs, packed as the logits are."""
        values = padded([field(output) for output in self.outputs], self.scored.device)
        return values[self.scored[:, : values.shape[1]]]

    @cached_property
    def tokens(self) -> Tensor:
        return self.flat(lambda output: output.tokens)

    @cached_property
    def cells(self) -> tuple[Tensor, Tensor]:
        """The row and the segment of each token; `by_segment[cells]` has a value for each token."""
        return self.scored.nonzero()[:, 0], self.flat(lambda output: output.segments)

    @cached_property
    def losses(self) -> Tensor:
        return -self._log_probs(Policy(), self.tokens)[0]

    def _log_probs(self, policy: Policy, rules: Tensor) -> tuple[Tensor, Tensor]:
        if self.head is None:
            return action_log_probs(policy, self.logits, rules, self.tokens)
        states = self.states if torch.is_grad_enabled() else self.states.detach()
        return log_probs_of_states(policy, states, self.head, rules, self.tokens)

    @cached_property
    def mask(self) -> Tensor:
        """[row, segment]: false for padding, and for an opening, which is not scored."""
        return self.sums(torch.ones_like(self.tokens)) > 0

    def sums(self, values: Tensor) -> Tensor:
        """Per-token values summed by segment."""
        segments = max(output.segments[-1] for output in self.outputs) + 1
        row, segment = self.cells
        grid = values.new_zeros(len(self.outputs) * segments, *values.shape[1:])
        # Not `index_put`, whose threads add in any order: a resumed run would then drift.
        return grid.index_add(0, row * segments + segment, values).unflatten(0, (-1, segments))

    def text_loss(self, actions: Actions, first: int = 0) -> tuple[float, int]:
        """For a perplexity: the summed loss of the text from segment `first` on, and its tokens."""
        losses = self.losses[actions.is_text(self.tokens) & (self.cells[1] >= first)]
        return losses.sum().item(), len(losses)

    @torch.no_grad()
    def sentence_losses(self, actions: Actions, reduction: str) -> Tensor:
        """[row, sentence]: the `mean` or the `sum` of the losses on each sentence's text."""
        is_text = actions.is_text(self.tokens).float()
        sums = self.sums(self.losses * is_text)
        return sums / self.sums(is_text).clamp(min=1) if reduction == "mean" else sums

    def sampled_actions(self, actions: Actions, temperature: float) -> ActionScores:
        """Score sampled outputs under the mask and the temperature that the sampler used."""
        rules = self.flat(lambda output: output.rules)
        chosen = rules != Rule.NO_CHOICE
        log_probs, entropy = self._log_probs(Policy(actions, temperature), rules)
        return ActionScores(
            log_probs=log_probs[chosen],
            old_log_probs=self.flat(lambda output: output.log_probs)[chosen],
            entropy=entropy[chosen],
            chosen=chosen,
        )

    def embeddings(self) -> Tensor:
        """Each segment's mean state, at unit length: [row, segment, width].

        Raw BART-base states lie so far apart that every cost of eq. 7 would be exactly 1.
        """
        return functional.normalize(self.sums(self.states.float()), dim=-1)


def score(network: Network, outputs: Sequence[Output], logits: bool = True) -> Scores:
    """Score the tokens that belong to an event or a sentence. The others are only read.

    A caller that needs only hidden states saves up to a third of the work with `logits=False`.
    """
    device = network.device
    scored = padded([output.segments for output in outputs], device, fill=-1) >= 0
    if is_packable(network):
        states, paths = tree_states(network, [[*o.source, *o.tokens[:-1]] for o in outputs])
        before = [path[len(o.source) - 1 :] for path, o in zip(paths, outputs, strict=True)]
        states = states.index_select(0, padded(before, device)[scored])
        if (frozen := frozen_head(network)) is not None:
            return Scores(outputs, scored, states[:0], states, frozen)
        head = network.get_output_embeddings()
    elif is_bart(network):
        start = network.config.decoder_start_token_id
        bart, inputs = Bart(network), [[start, *output.tokens[:-1]] for output in outputs]
        kept = scored[present(inputs, device) > 0].nonzero()[:, 0]
        states = bart.states([output.source for output in outputs], inputs).index_select(0, kept)
        head = bart.logits
    else:
        return _score_padded(network, outputs, scored, logits)
    with mixed_backward(network):
        return Scores(outputs, scored, head(states if logits else states[:0]), states)


def _score_padded(
    network: Network, outputs: Sequence[Output], scored: Tensor, logits: bool
) -> Scores:
    """Any architecture, through its own forward pass."""
    device = network.device
    if is_causal(network):
        rows = [[*output.source, *output.tokens[:-1]] for output in outputs]
        segments = [[-1] * (len(output.source) - 1) + output.segments for output in outputs]
        predicting = padded(segments, device, fill=-1) >= 0
        inputs = {}
    else:
        rows = [list(output.source) for output in outputs]
        start = network.config.decoder_start_token_id
        predicting = scored
        inputs = {"decoder_input_ids": padded([[start, *o.tokens[:-1]] for o in outputs], device)}
    states: list[Tensor] = []
    frozen = frozen_head(network)

    def keep_scored(hidden: Tensor) -> Tensor:
        states.append(hidden[predicting])
        return states[0] if logits and frozen is None else states[0][:0]

    # The head is a third of the work. A hook spares it the padding, whatever the architecture.
    with own_forward(network, keep_scored):
        result = network(
            padded(rows, device), attention_mask=present(rows, device), use_cache=False, **inputs
        )
    return Scores(outputs, scored, result.logits, states[0], frozen)
