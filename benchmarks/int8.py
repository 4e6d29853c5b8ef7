"""What int8 weights cost: perplexity of test sketches and stories, by teacher forcing.

python -m benchmarks.int8 MODEL DATA
"""

import argparse
import json
import math
from pathlib import Path

import torch
from torch.nn import functional

from basics.terminal import run_command
from benchmarks.materials import Materials
from planners.models.backbones import Network
from planners.models.bart import Bart
from planners.models.int8 import for_decoding, quantise
from planners.sequences import Output
from stories.story import Sketch

STORIES, AT_ONCE = 200, 10


@torch.no_grad()
def perplexities(network: Network, outputs: list[Output], first: int = 0) -> dict[str, float]:
    quantise(network)
    start, found = network.config.decoder_start_token_id, {}
    for name, bart in {"fp32": Bart(network), "int8": for_decoding(network)}.items():
        losses = []
        for batch in (outputs[at : at + AT_ONCE] for at in range(0, len(outputs), AT_ONCE)):
            states = bart.states(
                [o.source for o in batch], [[start, *o.tokens[:-1]] for o in batch]
            )
            tokens, segments = torch.tensor(
                [p for o in batch for p in zip(o.tokens, o.segments, strict=True)]
            ).T
            scored = segments >= first
            losses.append(
                functional.cross_entropy(
                    bart.logits(states[scored]), tokens[scored], reduction="none"
                )
            )
        found[name] = math.exp(torch.cat(losses).mean())
    return found | {"rise_percent": 100 * (found["int8"] / found["fp32"] - 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    given = parser.parse_args()
    materials = Materials(given.data, given.model)
    model, stories = materials.model(torch.float32).cpu(), materials.stories[:STORIES]
    sketches = [model.sketch_output(story, Sketch.blank(story.sketch.order)) for story in stories]
    told = [model.story_output(story, story.sketch) for story in stories]
    figures = {
        "sketch": perplexities(model.sketch_model, sketches),
        "story": perplexities(model.story_model, told, model.markup.first),
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    run_command(main)
