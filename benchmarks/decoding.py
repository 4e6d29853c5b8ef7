"""Rollouts against `generate`, and serving against CTranslate2.

Neither peer can follow a template, so each writes our mean length in every row. That spares it both
the constraints and the last, nearly empty steps.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from statistics import median
from typing import Any

import torch
import transformers

from basics.errors import UserError
from benchmarks.materials import Materials
from benchmarks.measuring import Result, flops, peak_memory, race, result, seconds
from planners.decoding import LocalEngine, SamplingParams, decode
from planners.draft import SKETCH, STORY, Draft
from planners.models.inference import optimise
from planners.models.types import Network
from planners.pipeline import TEMPERATURE
from planners.sequences import Output, padded, present
from planners.writer import Writer
from planners.writing import plan_then_write, story_input
from stories.story import Story

INPUTS, SAMPLES, BATCH, SINGLES = 8, 4, 32, 8


def sketch_drafts(
    model: Writer, stories: Sequence[Story], samples: int, heat: float = 1
) -> list[Draft]:
    drafts = [
        model.format.blank(model.format.prompt_for(s)) for s in stories for _ in range(samples)
    ]
    return [
        replace(d, seed=n, planning=SamplingParams(heat), writing=None)
        for n, d in enumerate(drafts)
    ]


def sketches(model: Writer, drafts: Sequence[Draft]) -> list[Output]:
    return [s.outputs[SKETCH] for s in plan_then_write(model.format, LocalEngine(model), drafts)]


def rollout(materials: Materials) -> Result:
    """Ours includes quantising, as an actor has to after each update."""
    model = materials.model()
    network, stories = model.sketch_model, materials.stories[:INPUTS]
    drafts = sketch_drafts(model, stories, SAMPLES)

    def ours() -> list[Output]:
        optimise(network, quantise=True)
        return sketches(model, drafts)

    with peak_memory() as memory:
        outputs = ours()
    tokens = sum(len(output.tokens) for output in outputs)
    sources, length = [o.source for o in outputs[::SAMPLES]], round(tokens / len(outputs))
    sampling = {"do_sample": True, "top_k": 0, "num_return_sequences": SAMPLES}
    peer = partial(generate, network, sources, length, **sampling)
    own, other, quantising = race(materials.runs, ours, peer, partial(optimise, network, True))
    return result(
        "tokens/s",
        tokens / own,
        length * len(outputs) / other,
        seconds=own,
        quantising=quantising,
        share_of_peak=flops(network, outputs) / own / materials.peak_flops,
        peak_gb=memory(),
    )


def generate(
    network: Network, sources: Sequence[Sequence[int]], length: int, **options: Any
) -> torch.Tensor:
    """`transformers`, without the beams and the n-gram ban of the checkpoint's own settings."""
    config = network.config
    network.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=config.decoder_start_token_id,
        pad_token_id=config.pad_token_id,
        max_new_tokens=length,
        **options,
    )
    device = network.device
    return network.generate(padded(sources, device), attention_mask=present(sources, device))


def serve_batch(materials: Materials) -> Result:
    return _stories(materials, BATCH, BATCH)


def serve_single(materials: Materials) -> Result:
    """Several stories, one after another, as one story's speed depends on its drafts' luck."""
    return _stories(materials, SINGLES, 1)


def _stories(materials: Materials, count: int, at_once: int) -> Result:
    """Greedy stories from generated sketches. The peer is given the opening as its prefix."""
    model = materials.model().ready(materials.device, "auto")
    network, stories = model.story_model, materials.stories[:count]
    asked = [replace(d, vary_verbs=True) for d in sketch_drafts(model, stories, 1, TEMPERATURE)]
    plans = plan_then_write(model.format, LocalEngine(model), asked)
    requests = [replace(draft, plan=own.plan) for draft, own in zip(asked, plans, strict=True)]

    def write(drafts: Sequence[Draft]) -> list[Output]:
        return decode(network, model.actions, [story_input(model.format, each) for each in drafts])

    batches = [requests[first : first + at_once] for first in range(0, len(requests), at_once)]
    with peak_memory() as memory:
        written = list(map(write, batches))

    spell = model.format.vocabulary.tokenizer.convert_ids_to_tokens
    calls = []
    for outputs in written:
        given = [len(o.tokens) - len(o.scored) for o in outputs]
        length = round(sum(len(output.tokens) for output in outputs) / len(outputs))
        calls.append(
            methodcaller(
                "translate_batch",
                [spell(list(output.source)) for output in outputs],
                [spell(output.tokens[:n]) for output, n in zip(outputs, given, strict=True)],
                beam_size=1,
                min_decoding_length=length,
                max_decoding_length=length,
            )
        )
    outputs = [output for batch in written for output in batch]

    def peers_turn(translator: Any) -> tuple[int, float]:
        calls[0](translator)  # A warm-up.
        found: list[Any] = []
        taken = seconds(lambda: [found.extend(call(translator)) for call in calls])
        return sum(len(each.hypotheses[0]) for each in found), taken

    # A translator lives for one turn: while its idle threads exist, torch's are slower.
    with _converted(materials.model_folder / STORY, materials.device) as new_translator:
        turns = [
            (seconds(lambda: list(map(write, batches))), *peers_turn(new_translator()))
            for _ in range(materials.runs)
        ]
    own, peers_tokens, other = map(median, zip(*turns, strict=True))
    return result(
        "tokens/s",
        sum(len(output.tokens) for output in outputs) / own,
        peers_tokens / other,
        seconds=own / len(batches),
        share_of_peak=flops(network, outputs) / own / materials.peak_flops,
        peak_gb=memory(),
    )


@contextmanager
def _converted(folder: Path, device: torch.device) -> Iterator[Callable[[], Any]]:
    try:
        import ctranslate2
    except ImportError as error:
        raise UserError(
            "The serving benchmarks' peer is missing: pip install ctranslate2."
        ) from error
    with tempfile.TemporaryDirectory() as converted:
        ctranslate2.converters.TransformersConverter(str(folder)).convert(
            converted, quantization="int8", force=True
        )
        yield lambda: ctranslate2.Translator(
            converted, device.type, compute_type="int8", intra_threads=torch.get_num_threads()
        )
