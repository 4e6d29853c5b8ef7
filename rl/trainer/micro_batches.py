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

    @property
    def is_idle(self) -> bool:
        return all(each.is_idle for each in self.trajectories)


def micro_batches(
    examples: Sequence[Example],
    most_tokens: int | None,
    shares_prompts: bool,
    config: Config,
    learners: LearnerGroup,
) -> list[Sequence[Example]]:
    """Under ZeRO every learner must make the same number of passes, whatever its shard."""
    count = config.gradient_accumulation
    if not most_tokens:
        count = min(count, config.batch_size // learners.size)
        return [examples[part] for part in even_slices(len(examples), count)]
    # Attention pads a micro-batch's rows, so like lengths go together.
    ordered = sorted(examples, key=tokens_read, reverse=True)
    pieces = [piece for example in ordered for piece in _pieces(example, config, shares_prompts)]
    needed, idle = ([own for own in pieces if own.is_idle == wanted] for wanted in (False, True))
    if idle and not any(each.term == POLICY for piece in needed for each in piece.trajectories):
        needed.append(idle.pop())  # Every learner must report the policy's metrics.
    count = max(count, learners.most(len(token_slices([p.tokens for p in needed], most_tokens))))
    count = min(count, -learners.most(-len(pieces)))
    needed += idle[: max(0, count - len(needed))]
    parts = token_slices([piece.tokens for piece in needed], most_tokens, count)
    return [[piece.trajectories for piece in needed[part]] for part in parts]


def _pieces(example: Example, config: Config, shares_prompts: bool) -> list[_Piece]:
    """The real trajectories, and each sample's."""
    real = [each for each in example if each.term != POLICY]
    parts: list[list[Trajectory]] = [real] if real else []
    sampled = example[len(real) :]
    for each in sampled:
        if each.part == sampled[0].part:
            parts.append([])
        parts[-1].append(each)
    alone = list(map(tokens_read, parts))
    total = tokens_read(example) if shares_prompts else sum(alone)
    if real and config.zero >= 2:  # Then the learners' passes must all reach the same weights.
        return [_Piece(example, total)]
    # Each is charged for a share of the prompt, which its neighbours in the pass read with it.
    return [_Piece(part, own * total // sum(alone)) for part, own in zip(parts, alone, strict=True)]
