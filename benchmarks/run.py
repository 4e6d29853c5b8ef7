"""Us against the tools that users would otherwise pick. docs/speed.md has the method and figures.

Each side runs in turn, and with the same threads. A GPU is used if there is one.
"""

import argparse
import gc
import json
import os
import sys
from importlib import import_module
from pathlib import Path

MODULES = {
    "rollout": "decoding",
    "serve_batch": "decoding",
    "serve_single": "decoding",
    "train": "training",
    "grpo": "grpo",
    "memory": "memory",
    "prose": "prose",
    "startup": "prose",
    "checkpoint": "checkpoints",
    "transport": "transport",
    "graphplan": "planning",
}


def main() -> None:
    from basics.errors import UserError
    from basics.terminal import say

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODULES)}")
    parser.add_argument("--data", type=Path, help="a raw or prepared corpus; default: the sample")
    parser.add_argument("--json", action="store_true")
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument("--model", type=Path, help="a BPOT model; default: one trained briefly")
    weights.add_argument(
        "--random", action="store_true", help="random weights of BART-base's shape"
    )
    parser.add_argument("--planner", type=Path, help="a GraphPlan; default: one built briefly")
    parser.add_argument("--runs", type=int, default=3, help="of each side, after a warm-up")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in MODULES]:
        raise UserError(f"There is no benchmark {unknown[0]!r}. Choose from {', '.join(MODULES)}.")
    if given.runs < 3:
        raise UserError("--runs must be 3 or more, for a median.")
    for path in filter(None, (given.data, given.model, given.planner)):
        if not path.exists():
            raise UserError(f"{path} does not exist.")

    from benchmarks.materials import Materials

    materials = Materials(given.data, given.model, given.planner, given.random, given.runs)
    results = {}
    for name in given.names or MODULES:
        say(f"Measuring {name}.")
        found = results[name] = getattr(import_module(f"benchmarks.{MODULES[name]}"), name)(
            materials
        )
        gc.collect()
        for setting, own in ({"": found} if "ratio" in found else found).items():
            figures = ", ".join(f"{key} {value}" for key, value in own.items())
            if not given.json:
                print(f"{name} {setting}".strip() + f": {figures}", flush=True)
    if given.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parent.parent)  # As in rl/train.py.

    from basics.terminal import run_command
    from cluster.connection import ALLOCATOR

    if not ALLOCATOR.keys() <= os.environ.keys():  # As in our Ray workers, and for all sides.
        os.execve(sys.executable, sys.orig_argv, ALLOCATOR | dict(os.environ))
    run_command(main)
