"""Dividing a learner's share of a batch into passes that fit its memory."""

from collections.abc import Sequence
from typing import NamedTuple

from basics.batches import even_slices, token_slices
from rl.config import Config
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.trajectory import POLICY, Example, Trajectory, tokens_read


class _Piece(NamedTuple):
    """Trajectories that have to be in one pass."""

    trajectories: Example
    tokens: int


def micro_batches(
    examples: Sequence[Example], most_tokens: int | None, config: Config, learners: LearnerGroup
) -> list[Sequence[Example]]:
    """Under ZeRO every learner must make the same number of passes, whatever its shard."""
    count = config.gradient_accumulation
    if not most_tokens:
        count = min(count, config.batch_size // learners.size)
        return [examples[part] for part in even_slices(len(examples), count)]
    # Attention pads a micro-batch's rows, so like lengths go together.
    ordered = sorted(examples, key=tokens_read, reverse=True)
    pieces = [piece for example in ordered for piece in _pieces(example, config.zero == 3)]
    needed, idle = [], []
    for piece in pieces:
        (idle if all(each.is_idle for each in piece.trajectories) else needed).append(piece)
    count = max(count, learners.most(len(token_slices([p.tokens for p in needed], most_tokens))))
    count = min(count, -learners.most(-len(pieces)))
    needed += idle[: max(0, count - len(needed))]
    parts = token_slices([piece.tokens for piece in needed], most_tokens, count)
    return [[piece.trajectories for piece in needed[part]] for part in parts]


def _pieces(example: Example, needs_same_calls: bool) -> list[_Piece]:
    """The real trajectories, and each sample's. ZeRO-3 cannot have passes of different kinds."""
    real = [each for each in example if each.term != POLICY]
    if real and needs_same_calls:
        return [_Piece(example, tokens_read(example))]
    parts: list[list[Trajectory]] = [real] if real else []
    sampled = example[len(real) :]
    for each in sampled:
        if each.part == sampled[0].part:
            parts.append([])
        parts[-1].append(each)
    # Each is charged for a share of the prompt, which its neighbours in the pass read with it.
    alone = list(map(tokens_read, parts))
    return [
        _Piece(part, own * tokens_read(example) // sum(alone))
        for part, own in zip(parts, alone, strict=True)
    ]
