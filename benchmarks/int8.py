"""What int8 weights cost: perplexity of test sketches and stories, by teacher forcing.

python -m benchmarks.int8 MODEL DATA
"""

import argparse
import json
import math
from pathlib import Path

import torch

from basics.batches import batches
from basics.terminal import run_command
from benchmarks.materials import Materials
from planners.decoding.inputs import StepInput
from planners.decoding.runners import model_runner
from planners.models.inference import optimise
from planners.models.types import Network
from planners.sequences import Output

STORIES, AT_ONCE = 200, 10


@torch.no_grad()
def perplexities(network: Network, outputs: list[Output]) -> dict[str, float]:
    found = {}
    for name in ("fp32", "int8"):
        optimise(network, quantise=name == "int8")
        losses = [_losses(network, batch) for batch in batches(outputs, AT_ONCE)]
        found[name] = math.exp(torch.cat(losses).mean())
    return found | {"rise_percent": 100 * (found["int8"] / found["fp32"] - 1)}


def _losses(network: Network, outputs: list[Output]) -> torch.Tensor:
    """The decoder's own forward pass, which is given each output as a draft."""
    runner = model_runner(network)
    runner.add([output.source for output in outputs])
    logits = runner.logits([StepInput(n, [], o.tokens[:-1]) for n, o in enumerate(outputs)])
    pairs = [pair for o in outputs for pair in zip(o.tokens, o.segments, strict=True)]
    tokens, segments = torch.tensor(pairs).T
    return torch.nn.functional.cross_entropy(logits, tokens, reduction="none")[segments >= 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    given = parser.parse_args()
    materials = Materials(given.data, given.model)
    model, stories = materials.model().cpu(), materials.stories[:STORIES]
    drafts = (model.format.blank(model.format.prompt_for(story)) for story in stories)
    sketches = list(map(model.format.sketch_output, drafts))
    told = [model.format.story_output(story) for story in stories]
    figures = {
        "sketch": perplexities(model.sketch_model, sketches),
        "story": perplexities(model.story_model, told),
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    run_command(main)
