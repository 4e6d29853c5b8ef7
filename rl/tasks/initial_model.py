"""The networks that a BPOT run starts from: a backbone, or whatever `init` names."""

import copy
from pathlib import Path
from typing import Any, Literal

import torch

from basics.errors import UserError
from basics.seeds import derive
from basics.terminal import say
from planners.bpot.model import SKETCH, STORY, Bpot
from planners.bpot.token_markup import markup_tokens
from planners.models.backbones import Network, add_markup, is_causal, load_backbone, names_causal
from planners.models.lora import for_training, stored_settings
from planners.models.manifest import Manifest, find_model
from rl.config import Config
from rl.effects import Start
from rl.paths import downloaded


def check_initial_model(config: Config, needs_story_model: bool = True) -> Config:
    """Refuse a start that cannot work. A pretrained model brings its backbone as the default."""
    earlier = _manifest(config.init) if config.init else None
    if earlier and earlier.kind == "bpot" and config.plan == "none":
        return config
    if config.init and config.plan == "none":
        raise UserError(f"init={config.init} starts the sketch model, and plan=none has none.")
    if earlier and earlier.kind == "bpot" and earlier.plan != "none":
        return config
    if is_causal(load_backbone(sketch_backbone(config))[0]):
        if config.pretraining.first or not needs_story_model:
            raise UserError("Pretraining is for an encoder-decoder like BART, not a causal model.")
        return config
    if earlier and config.model == Config().model:
        config = downloaded(
            config.model_copy(update={"model": earlier.config.get("model", config.model)})
        )
    return config


def describe_start(config: Config, needs_story_model: bool = True) -> tuple[Start, str]:
    """The facts of a start that has been checked, and the name or folder of one of its networks."""
    earlier = _manifest(config.init) if config.init else None
    is_trained = bool(earlier and earlier.kind == "bpot")
    name = str(find_model(str(config.init)) / STORY) if is_trained else sketch_backbone(config)
    causal = earlier.is_causal if earlier else names_causal(name)
    uses_model = not config.init
    if config.init and needs_story_model and not (is_trained or causal):
        network, tokenizer = load_backbone(name)
        add_markup(network, tokenizer, markup_tokens(tokenizer))
        if not (uses_model := _partner(network, tokenizer, config.model) is not None):
            say(f"{config.model} has another tokenizer or width, so init starts both networks.")
    adapter, takes_any = stored_settings(Path(name)), bool(inherited_input(config))
    return Start(causal, is_trained, uses_model, adapter, takes_any=takes_any), name


def inherited_input(config: Config) -> Literal["any"] | None:
    earlier = _manifest(config.init) if config.init else None
    return "any" if earlier and earlier.input == "any" else None


def sketch_backbone(config: Config) -> str:
    if config.init is None:
        return config.model
    if (earlier := _manifest(config.init)) is None:
        return config.init
    if earlier.kind == "graphplan" or earlier.plan == "none":
        raise UserError(f"{config.init} holds a {earlier.kind} model with no sketch model.")
    return str(find_model(config.init).absolute() / SKETCH)


def initial_model(config: Config, manifest: Manifest) -> Bpot:
    torch.manual_seed(derive(config.seed, "weights"))
    model = _networks(config, manifest)
    vocabulary = model.markup.vocabulary
    trained = {each: for_training(each, config.lora, vocabulary) for each in model.children()}
    sketch_model, story_model = trained.get(model.sketch_model), trained[model.story_model]
    return Bpot(sketch_model, story_model, vocabulary.tokenizer, manifest)


def _networks(config: Config, manifest: Manifest) -> Bpot:
    if config.init is None:
        return Bpot.from_backbone(config.model, manifest, config.share_network)
    if (earlier := _manifest(config.init)) and earlier.kind == "bpot":
        return Bpot.load(find_model(config.init), manifest)
    network, tokenizer = load_backbone(sketch_backbone(config))
    if is_causal(network):
        return Bpot.from_backbone(config.init, manifest, config.share_network)
    add_markup(network, tokenizer, markup_tokens(tokenizer))
    partner = _partner(network, tokenizer, config.model)
    return Bpot(
        network, copy.deepcopy(network) if partner is None else partner, tokenizer, manifest
    )


def _manifest(init: str) -> Manifest | None:
    """Nothing for a plain Hugging Face folder."""
    return None if (Path(init) / "config.json").is_file() else Manifest.read(find_model(init))


def _partner(sketch_model: Network, tokenizer: Any, name: str) -> Network | None:
    """The backbone as a story model, if it can share the sketch model's tokens and state space."""
    network, own = load_backbone(name)
    tokens, markup = tokenizer.get_vocab(), markup_tokens(tokenizer)
    if is_causal(network) or not own.get_vocab().items() <= tokens.items():
        return None
    # TemporalBART, for one, has tokens of its own.
    own.add_tokens(sorted(tokens.keys() - own.get_vocab().keys() - markup.keys(), key=tokens.get))
    add_markup(network, own, markup)
    shapes = (each.get_input_embeddings().weight.shape for each in (network, sketch_model))
    return network if own.get_vocab() == tokens and len(set(shapes)) == 1 else None
