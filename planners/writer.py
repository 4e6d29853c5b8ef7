"""A writer: its networks, and the format in which they read and write."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import nn

from basics.errors import UserError, excerpt
from planners.constraints import Actions
from planners.draft import SKETCH, STORY
from planners.formats import FORMATS
from planners.models.backbones import add_markup, is_causal, load_backbone, save_backbone
from planners.models.inference import optimise_for_serving
from planners.models.manifest import Manifest
from planners.models.types import Network, Tokenizer
from planners.scoring import Scores, score
from planners.sequences import Output


class Writer(nn.Module):
    """One network plans a sketch and one writes the story. They may be the same."""

    def __init__(
        self, sketch_model: Network, story_model: Network, tokenizer: Tokenizer, manifest: Manifest
    ) -> None:
        super().__init__()
        self.manifest = manifest
        self.format = FORMATS[_format_of(manifest, story_model)](tokenizer, manifest, story_model)
        self.sketch_model: Network = sketch_model if self.format.plans else None
        self.story_model = story_model
        self.eval()

    @classmethod
    def from_backbone(cls, name: str, manifest: Manifest, share_network: bool = True) -> Self:
        is_chat = manifest.prompt_format == "chat"
        causal = is_chat or manifest.kind == "graphplan" or None
        network, tokenizer = load_backbone(name, causal, as_stored=is_chat)
        add_markup(network, tokenizer, FORMATS[_format_of(manifest, network)].new_tokens(tokenizer))
        is_shared = causal or (share_network and is_causal(network))
        return cls(network, network if is_shared else copy.deepcopy(network), tokenizer, manifest)

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> Self:
        """A network that both plans and writes is stored once, as the story's."""
        own, is_chat = manifest.story_network(folder), manifest.prompt_format == "chat"
        story_model, tokenizer = load_backbone(str(own.absolute()), as_stored=is_chat)
        sketch_model = story_model
        if manifest.plan != "none" and ((folder / SKETCH).exists() or not is_causal(story_model)):
            sketch_model, _ = load_backbone(str(folder.absolute() / SKETCH))
        return cls(sketch_model, story_model, tokenizer, manifest)

    def ready(self, device: torch.device | str, precision: str, quantise: bool = True) -> Self:
        """Move to the device for generating. `auto` uses int8 or bf16 where they are faster."""
        if precision not in ("auto", "fp32"):
            problem = f"precision must be auto or fp32, not {excerpt(precision)}."
            raise UserError(problem, "precision")
        for network in self.to(device).children():
            optimise_for_serving(network, precision, quantise)
        return self

    def save(self, folder: Path) -> None:
        tokenizer = self.format.vocabulary.tokenizer
        if len(self.networks) > 1:
            save_backbone(self.sketch_model, tokenizer, folder / SKETCH)
        save_backbone(self.story_model, tokenizer, folder / self.manifest.story_folder)
        self.manifest.describing(self.story_model).write(folder)

    def network(self, part: str) -> Network:
        return self.sketch_model if part == SKETCH and self.format.plans else self.story_model

    @property
    def networks(self) -> tuple[str, ...]:
        """The name of each distinct network, with the one that plans first."""
        return tuple(name for name, _ in self.named_children())

    @cached_property
    def actions(self) -> Actions:
        size = self.story_model.config.get_text_config().vocab_size
        return self.format.actions(size, self.story_model.device)

    def score(self, outputs: Mapping[str, Sequence[Output]]) -> dict[str, Scores]:
        """A network that makes both parts scores them in one pass, and reads a sketch once."""
        parts = sorted(outputs, key=lambda part: part != STORY)
        if len(self.networks) > 1 or len(parts) == 1:
            return {part: score(self.network(part), outputs[part]) for part in parts}
        whole = score(self.story_model, [output for part in parts for output in outputs[part]])
        return dict(zip(parts, whole.split([len(outputs[part]) for part in parts]), strict=True))


def _format_of(manifest: Manifest, network: Network) -> str:
    usual = "lines" if is_causal(network) else "tokens"
    return manifest.prompt_format or ("phrases" if manifest.kind == "graphplan" else usual)
