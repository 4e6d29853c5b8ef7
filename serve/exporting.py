"""`analepsis export`: a copy of a model in a folder of its own, which writes as the model does."""

import shutil
from pathlib import Path

import torch

from basics.errors import UserError
from basics.files import new_folder, write_text
from basics.terminal import say
from cluster.copies import list_files
from cluster.hub import CARD
from planners.models import backbones, lora
from planners.models.manifest import FILE, Manifest
from planners.models.training_stories import FILE as HASHES
from planners.models.types import Network
from serve.model_card import model_card
from serve.publishing import story_counts, without_paths
from serve.standalone import make_standalone

TOLERANCES = {False: 1e-3, True: 5e-2}
"""How far a logit may move, as a share of their range: in 32 bits, and in 16."""


def export_model(
    source: Path, manifest: Manifest, out: Path, merged: bool, half: bool, strength: float = 1
) -> None:
    if strength != 1 and not manifest.base_model:
        raise UserError(f"--strength scales an adapter, and {source} has none.")
    base, is_chat = manifest.base_model, manifest.prompt_format == "chat"
    stands_alone, story = is_chat and (merged or not base), manifest.story_network(source)
    with new_folder(out) as folder:
        for part in [source, source / HASHES] if story == source else sorted(source.iterdir()):
            if (part / lora.CONFIG).is_file() or (part / "config.json").is_file():
                to = folder if stands_alone else folder / part.name
                manifest = manifest.describing(_export(part, to, merged, half, strength))
            elif part.is_dir():
                shutil.copytree(part, folder / part.name, copy_function=shutil.copyfile)
            elif part.exists() and part.name not in (FILE, "merit.json"):
                shutil.copyfile(part, folder / part.name)
        if stands_alone:
            make_standalone(folder)
        if stands_alone or (merged and base):  # Its card would describe an adapter.
            counts, files = story_counts(source, manifest), list(list_files(folder))
            card = model_card(without_paths(manifest), out.name, files, counts, _name_of(base))
            write_text(folder / CARD, card)
        manifest.write(folder)
    if not is_chat:
        say("This model writes only through Analepsis, whose decoder gives its stories their form.")


def _export(source: Path, to: Path, merged: bool, half: bool, strength: float) -> Network:
    """Write one network, and return it as it loads from there."""
    network, tokenizer = backbones.load_backbone(str(source))
    if strength != 1:
        lora.scale_adapter(network, strength)
    tokens = torch.tensor([tokenizer.encode("Mia could not open her door. She had lost her key.")])
    expected = _logits(network, tokens)
    network = lora.without_adapter(network, merge=True) if merged else network
    backbones.save_backbone(network, tokenizer, to, half)
    del network
    copy, _ = backbones.load_backbone(str(to))
    error = (_logits(copy, tokens) - expected).abs().max() / (expected.max() - expected.min())
    if not error <= TOLERANCES[half]:
        advice = "Leave out --half." if half else "Copy its folder as it is instead."
        raise UserError(f"An export of {source} would not give that model's logits. {advice}")
    return copy


@torch.no_grad()
def _logits(network: Network, tokens: torch.Tensor) -> torch.Tensor:
    read = {} if backbones.is_causal(network) else {"decoder_input_ids": tokens}
    return network.eval()(tokens, **read).logits


def _name_of(base: str | None) -> str | None:
    return Path(base).name if base and Path(base).is_absolute() else base
