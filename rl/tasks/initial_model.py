"""The networks that a run starts from, and their format: a backbone, or whatever `init` names."""

import copy
from pathlib import Path
from typing import TypeVar

import torch

from basics.errors import UserError
from basics.seeds import derive
from basics.terminal import say
from planners.draft import SKETCH
from planners.formats.tokens import TokenFormat
from planners.models.backbones import BART, SMOLLM2, add_markup, describe, is_causal, load_backbone
from planners.models.lora import for_training, stored_settings
from planners.models.manifest import Manifest, find_model, is_plain
from planners.models.types import Network, Tokenizer
from planners.writer import Writer
from rl.config import Config, configure
from rl.effects import Start
from rl.paths import downloaded

W = TypeVar("W", bound=Writer)


def check_initial_model(config: Config, needs_story_model: bool = True) -> Config:
    """Refuse a start that cannot work, and settle `model` and `format`."""
    earlier = earlier_manifest(config.init)
    if earlier and earlier.kind == "bpot" and needs_story_model:
        format = earlier.prompt_format or ("lines" if earlier.is_causal else None)
        if format and config.format not in (None, format):
            raise UserError(f"{config.init} keeps its format, which is {format}. Leave format out.")
        if format != "chat" and config.plan != "none":
            sketch_backbone(config)
        return _in_format(config, format)
    pretrains = config.pretraining.first or not needs_story_model
    if not config.init:
        config = config.where_unset(model=BART if pretrains else SMOLLM2)
    with torch.device("meta"):
        load_backbone(name := sketch_backbone(config))
    causal, has_template = describe(name)
    if causal and pretrains:
        raise UserError("Pretraining is for an encoder-decoder like BART, not a causal model.")
    if config.format == "chat" and not has_template:
        raise UserError(f"{config.init or name} has no chat template, which format=chat needs.")
    if causal:
        return _in_format(config, config.format or ("chat" if has_template else "lines"))
    if config.init and config.plan == "none":
        raise UserError(f"init={config.init} starts the sketch model, and plan=none has none.")
    # A pretrained model brings its backbone as the default.
    usual = Config(model=(earlier and earlier.config.get("model")) or BART)
    return config if config.model else config.where_unset(model=downloaded(usual).model)


def _in_format(config: Config, format: str | None) -> Config:
    if format != "chat":
        return config.where_unset(format=format)
    if config.objective not in ("supervised", "grpo"):
        raise UserError(f"objective={config.objective} trains a planner, so it needs format=lines.")
    return configure(config.as_dict(), {"format": format, "plan": "none"})


def describe_start(config: Config, needs_story_model: bool = True) -> tuple[Start, str]:
    """The facts of a start that has been checked, and the name or folder of one of its networks."""
    earlier = earlier_manifest(config.init)
    is_trained = bool(earlier and earlier.kind == "bpot")
    if earlier and is_trained:
        name = str(earlier.story_network(find_model(str(config.init))))
    else:
        name = sketch_backbone(config)
    causal = earlier.is_causal if earlier else describe(name)[0]
    uses_model = not config.init
    if config.init and needs_story_model and not (is_trained or causal):
        network, tokenizer = _with_markup(name)
        if not (uses_model := _partner(network, tokenizer, str(config.model)) is not None):
            say(f"{config.model} has another tokenizer or width, so init starts both networks.")
    adapter, takes_any = stored_settings(Path(name)), bool(earlier and earlier.input == "any")
    return Start(causal, is_trained, uses_model, adapter, takes_any=takes_any), name


def earlier_manifest(init: str | None) -> Manifest | None:
    """Nothing for a plain Hugging Face folder."""
    return Manifest.read(find_model(init)) if init and not is_plain(Path(init)) else None


def sketch_backbone(config: Config) -> str:
    if (earlier := earlier_manifest(config.init)) is None:
        return str(config.init or config.model)
    if earlier.kind == "graphplan" or earlier.plan == "none":
        raise UserError(f"{config.init} holds a {earlier.kind} model with no sketch model.")
    return str(find_model(str(config.init)).absolute() / SKETCH)


def initial_model(config: Config, manifest: Manifest) -> Writer:
    torch.manual_seed(derive(config.seed, "weights"))
    if (earlier := earlier_manifest(config.init)) and earlier.kind == "bpot":
        return trainable_writer(Writer.load(find_model(str(config.init)), manifest), config)
    name = sketch_backbone(config)
    if not config.init or describe(name)[0]:
        return trainable_writer(Writer.from_backbone(name, manifest, config.share_network), config)
    network, tokenizer = _with_markup(name)
    partner = _partner(network, tokenizer, str(config.model))
    story_model = copy.deepcopy(network) if partner is None else partner
    return trainable_writer(Writer(network, story_model, tokenizer, manifest), config)


def trainable_writer(model: W, config: Config) -> W:
    vocabulary = model.format.vocabulary
    trained = {each: for_training(each, config.lora, vocabulary) for each in model.children()}
    networks = trained.get(model.sketch_model), trained[model.story_model]
    return type(model)(*networks, vocabulary.tokenizer, model.manifest)


def _with_markup(name: str) -> tuple[Network, Tokenizer]:
    network, tokenizer = load_backbone(name)
    add_markup(network, tokenizer, TokenFormat.new_tokens(tokenizer))
    return network, tokenizer


def _partner(sketch_model: Network, tokenizer: Tokenizer, name: str) -> Network | None:
    """The backbone as a story model, if it can share the sketch model's tokens and state space."""
    network, own = load_backbone(name)
    tokens, markup = tokenizer.get_vocab(), TokenFormat.new_tokens(tokenizer)
    if is_causal(network) or not own.get_vocab().items() <= tokens.items():
        return None
    # TemporalBART, for one, has tokens of its own.
    own.add_tokens(sorted(tokens.keys() - own.get_vocab().keys() - markup.keys(), key=tokens.get))
    add_markup(network, own, markup)
    shapes = (each.get_input_embeddings().weight.shape for each in (network, sketch_model))
    return network if own.get_vocab() == tokens and len(set(shapes)) == 1 else None
