"""BPOT's Algorithm 1 as one would first write it: one process, `generate`, and padded batches."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.decoding import generate
from planners.models.types import Network
from planners.sequences import Output, padded, present
from planners.writer import Writer
from rl.config import Config
from rl.rollout.group import Group
from rl.tasks.objectives import AUTHORS_ETA
from rl.transport import ipot, rbf_cost


class PlainLoop:
    def __init__(self, model: Writer, config: Config, dtype: torch.dtype) -> None:
        self.model, self.config, self.dtype = model, config, dtype
        self.optimizer = torch.optim.AdamW(model.parameters(), config.learning_rate, fused=True)

    def step(self, batch: Sequence[Group]) -> float:
        """The batch has our rollouts, so that this loop's sketches can be made just as long."""
        model, config = self.model, self.config
        gold = [model.format.sketch_output(group.draft) for group in batch]
        lengths = [len(group.samples[0].outputs["sketch"].tokens) for group in batch]
        model.eval()
        generated = generate(model.sketch_model, [output.source for output in gold], max(lengths))
        told = [model.format.story_output(group.prompt, group.samples[0].plan) for group in batch]
        for output, tokens, length in zip(told, generated.tolist(), lengths, strict=True):
            output.source = [*output.source[:-length], *tokens[2 : length + 1], output.source[-1]]

        model.train(config.dropout)
        sketch_losses, in_event, events = _forward(model.sketch_model, gold, self.dtype)
        story_losses, in_sentence, sentences = _forward(model.story_model, told, self.dtype)
        mask = in_sentence.any(2)
        cost = rbf_cost(events, sentences, config.beta)
        plan = ipot(cost, mask, mask)
        with torch.no_grad():
            sentence_losses = (
                in_sentence @ story_losses[..., None] / in_sentence.sum(2, True).clamp(min=1)
            )
            event_losses = (plan @ sentence_losses)[..., 0] / plan.sum(2).clamp(min=1e-12)
            weights = (event_losses * mask.sum(1, True) / event_losses.sum(1, True)).where(mask, 1)
        loss = (weights[..., None] * in_event * sketch_losses[:, None]).sum() / in_event.sum()
        loss += (in_sentence * story_losses[:, None]).sum() / in_sentence.sum()
        loss += AUTHORS_ETA * (plan * cost).sum() / len(batch)

        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), config.clip)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()


def _forward(network: Network, outputs: Sequence[Output], dtype: torch.dtype) -> tuple[Tensor, ...]:
    """Losses [row, token], which segment has which token, and each segment's pooled state."""
    device, start = network.device, network.config.decoder_start_token_id
    sources = [output.source for output in outputs]
    mixed = torch.autocast(device.type, dtype, enabled=dtype != torch.float32)
    found = mixed(network)(
        padded(sources, device),
        attention_mask=present(sources, device),
        decoder_input_ids=padded([[start, *output.tokens[:-1]] for output in outputs], device),
        output_hidden_states=True,
        use_cache=False,
    )
    labels = padded([output.tokens for output in outputs], device)
    losses = functional.cross_entropy(
        found.logits.flatten(0, 1).float(), labels.flatten(), reduction="none"
    )
    segments = padded([output.segments for output in outputs], device, fill=-1)
    numbers = torch.arange(int(segments.max()) + 1, device=device)[:, None]
    members = (segments[:, None] == numbers).float()
    pooled = functional.normalize(members @ found.decoder_hidden_states[-1].float(), dim=-1)
    return losses.view_as(labels), members, pooled
